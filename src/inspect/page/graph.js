// The graph of kernels and buffers, drawn from left to right.

const NODE_HEIGHT = 38, ROW_GAP = 14, COLUMN_GAP = 38, MARGIN = 12;
/** The most columns that an edge is steered through. A longer one is drawn directly. */
const LONGEST_ROUTE = 24;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

/** The nodes and the edges, with each node in a column after those of its inputs. */
function graphModel({ tasks, buffers }) {
  const at = span => span === null ? [] : [place(span)];
  const bufferNodes = buffers.map(({ type, span, roles, isUsed }) => ({
    kind: isUsed || roles.length ? 'buffer' : 'buffer scratch',
    label: type,
    detail: (roles.length ? roles : isUsed ? at(span) : ['scratch']).join(', '),
    focus: () => makeFocus(span === null ? [] : [span], { kernels: [] }),
    span,
  }));
  const edges = [];
  const taskNodes = tasks.map(task => {
    const time = data.profile?.kernels.find(({ name }) => name === task.name)?.time;
    const node = {
      kind: task.isKernel ? 'kernel' : 'kernel host',
      label: task.name,
      detail: [...at(task.span), ...task.isInLoop ? ['in a loop'] : [], ...time ? [time] : []].join(' · '),
      focus: () => makeFocus(task.spans, { kernels: [task.name], isWhole: task.isKernel }),
      name: task.name,
    };
    const inputs = new Set([...task.reads, ...task.scalars]);
    node.column = Math.max(0, ...[...inputs].map(input => bufferNodes[input].column ?? 0)) + 1;
    inputs.forEach(input => edges.push({ from: bufferNodes[input], to: node, isScalar: !task.reads.includes(input) }));
    for (const output of task.writes.map(output => bufferNodes[output])) {
      output.column = Math.max(output.column ?? 0, node.column + 1);
      edges.push({ from: node, to: output });
    }
    return node;
  });
  // An argument stands just before its first reader.
  for (const [source, outgoing] of Map.groupBy(edges.filter(({ from }) => from.column === undefined), ({ from }) => from)) {
    source.column = Math.min(...outgoing.map(({ to }) => to.column)) - 1;
  }
  return { nodes: [...taskNodes, ...bufferNodes.filter(node => node.column !== undefined)], edges };
}

/** Gives each node its box, and each edge a `route` through a gap of its own in the columns between. */
function layOutGraph({ nodes, edges }) {
  const columns = [], inputs = new Map();
  const add = node => (columns[node.column] ??= []).push(node);
  for (const node of nodes) {
    add(Object.assign(node, { height: NODE_HEIGHT, width: 20 + LETTER_WIDTH * Math.max(node.label.length, 0.86 * node.detail.length) }));
  }
  for (const edge of edges) {
    const length = edge.to.column - edge.from.column - 1;
    const gaps = Array.from({ length: length > LONGEST_ROUTE ? 0 : length }, (_, k) => ({ column: edge.from.column + 1 + k, height: 0 }));
    gaps.forEach(add);
    edge.route = [edge.from, ...gaps, edge.to];
    edge.route.slice(1).forEach((node, k) => (inputs.get(node) ?? inputs.set(node, []).get(node)).push(edge.route[k]));
  }
  const mean = values => values.reduce((sum, value) => sum + value, 0) / Math.max(values.length, 1);
  let [x, top, bottom] = [MARGIN, 0, 0];
  for (const column of columns.filter(Boolean)) {
    // Each node goes as near to the middle of its inputs as its neighbours let it.
    column.forEach(node => { node.wish = mean((inputs.get(node) ?? []).map(input => input.y)); });
    column.sort((a, b) => a.wish - b.wish);
    let free = -Infinity;
    for (const node of column) {
      node.y = Math.max(node.wish, free + node.height / 2);
      free = node.y + node.height / 2 + ROW_GAP;
    }
    const [shift, width] = [mean(column.map(node => node.y - node.wish)), Math.max(0, ...column.map(node => node.width ?? 0))];
    for (const node of column) {
      node.width ??= width;
      Object.assign(node, { x: x + (width - node.width) / 2, y: node.y - shift });
      [top, bottom] = [Math.min(top, node.y - node.height / 2), Math.max(bottom, node.y + node.height / 2)];
    }
    x += width + COLUMN_GAP;
  }
  return [0, top - MARGIN, Math.max(x - COLUMN_GAP + MARGIN, 0), bottom - top + 2 * MARGIN];
}

function edgePath(route) {
  const legs = route.slice(1).map((node, k) => {
    const [from, middle] = [route[k], (route[k].x + route[k].width + node.x) / 2];
    return `H${from.x + from.width} C${middle} ${from.y} ${middle} ${node.y} ${node.x - 5} ${node.y}`;
  });
  return `M${route[0].x + route[0].width} ${route[0].y} ${legs.join(' ')} m0 -3 l5 3 l-5 3`;
}

function graphPanel() {
  const model = graphModel(data.graph);
  const box = layOutGraph(model);
  const picture = shape('svg', { viewBox: box.join(' '), width: box[2], height: box[3], role: 'img' });
  for (const edge of model.edges) {
    edge.shape = picture.appendChild(shape('path', { class: edge.isScalar ? 'edge scalar' : 'edge', d: edgePath(edge.route) }));
  }
  for (const node of model.nodes) {
    const { x, y, width, height, kind } = node;
    node.shape = picture.appendChild(shape('g', { class: `node ${kind}`, transform: `translate(${x + width / 2} ${y})` },
      shape('rect', { x: -width / 2, y: -height / 2, width, height, rx: node.name ? 5 : height / 2 }),
      shape('text', { class: 'label', y: -3 }, node.label),
      shape('text', { class: 'detail', y: 11 }, node.detail)));
    node.shape.style.setProperty('--hue', hues.get(node.name) ?? 0);
    focusOf.set(node.shape, node.focus);
  }
  const scroller = element('div', 'scroller graph', model.nodes.length ? picture : element('p', 'note', 'There are none.'));
  const isLit = (node, focus) => Boolean(focus) && (node.name ? focus.kernels.has(node.name) : !focus.isWhole && focus.spans.has(node.span));
  return {
    ...panel('graph', 'kernels and buffers', scroller),
    light(focus) {
      model.nodes.forEach(node => node.shape.classList.toggle('lit', isLit(node, focus)));
      model.edges.forEach(({ shape, from, to }) => shape.classList.toggle('lit', isLit(from, focus) || isLit(to, focus)));
    },
    reveal: () => picture.querySelector('.node.lit')?.scrollIntoView({ block: 'nearest', inline: 'nearest' }),
  };
}

