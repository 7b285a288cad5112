// Puts the page together, and follows the pointer.

/** Everything in sight that can `light` a focus and `reveal` it. */
const views = new Set();
/** The focus that was clicked, which stays when the pointer moves on. */
let held;

function light(focus) {
  views.forEach(view => view.light(focus));
}

/** Scrolls each view to the focus, but for the one that it was chosen in. */
function hold(focus, origin) {
  light(held = focus);
  document.body.classList.toggle('holding', Boolean(focus));
  if (focus) views.forEach(view => view.node.contains(origin) || view.reveal());
}

function mount(parent, view) {
  document.getElementById(parent).append(view.node);
  views.add(view);
}

/** A panel of rows, each of which lights where `isLit` says. */
function listPanel(id, title, content, rows) {
  return {
    ...panel(id, title, element('div', 'scroller', content)),
    light: focus => rows.forEach(({ node, isLit }) => node.classList.toggle('lit', Boolean(focus) && isLit(focus))),
    reveal: () => content.querySelector('.lit')?.scrollIntoView({ block: 'nearest' }),
  };
}

function explainPanel() {
  const list = element('div', 'notes');
  const rows = data.notes.map(({ outcome, what, details, advice, spans, related }) => {
    const text = element('div', '', what, ...details.map(detail => element('div', 'detail', detail)));
    if (advice) text.append(element('div', 'advice', advice));
    const node = element('div', 'entry', element('span', 'place', spans.length ? place(spans[0]) : ''), badge(outcome), text);
    focusOf.set(list.appendChild(node), () => makeFocus(spans, { related }));
    return { node, isLit: focus => spans.some(span => focus.spans.has(span)) };
  });
  if (!rows.length) list.append(element('p', 'note', 'There is nothing to tell.'));
  return listPanel('explain', 'explain', list, rows);
}

function profilePanel({ summary, kernels, choices }) {
  const cells = (tag, texts) => element('tr', '', ...texts.map(text => element(tag, '', text)));
  const table = element('table', '', cells('th', ['kernel', 'line', 'calls', 'time', 'bytes', 'share']));
  const rows = kernels.map(({ name, span, calls, time, bytes, share }) => {
    const bar = element('span', 'bar', `${Math.round(100 * share)}%`);
    bar.style.setProperty('--share', `${100 * share}%`);
    const node = cells('td', [name, span === null ? '' : place(span), String(calls), time, bytes, bar]);
    node.style.setProperty('--hue', hues.get(name) ?? 0);
    const spans = data.graph.tasks.find(task => task.name === name)?.spans ?? [];
    focusOf.set(table.appendChild(node), () => makeFocus(spans, { kernels: [name], isWhole: true }));
    return { node, isLit: focus => focus.kernels.has(name) };
  });
  const content = element('div', '', table, ...choices.map(choice => element('p', 'note', choice)));
  const view = listPanel('profile', 'profile', content, rows);
  view.head.append(element('span', 'summary', summary));
  return view;
}

/** A button for each stage, which shows its pane. A pane is built when it is first shown. */
function mountStages() {
  const last = test => data.stages.findLast(test);
  const atFirst = [last(stage => stage.language === 'ir'), last(stage => stage.name === 'imp'), data.stages.at(-1)];
  data.stages.forEach((stage, position) => {
    let pane;
    const toggle = () => {
      const isNew = !pane;
      pane ??= stagePane(stage);
      pane.node.style.order = position + 1;
      if (views.delete(pane)) pane.node.remove(); else mount('panes', pane);
      chip.setAttribute('aria-pressed', views.has(pane));
      if (isNew) pane.show(Math.max(pane.lines.findIndex(line => line.kernel), 0));
      pane.light(held);
      pane.reveal();
    };
    const isIdle = stage.text === data.stages[position - 1]?.text;
    const title = isIdle ? 'This pass changed nothing' : stage.level ? `IR at the ${stage.level} stage` : stage.name;
    const chip = button(isIdle ? 'idle' : '', title, toggle, stage.name, element('small', '', String(stage.spans.length)));
    chip.setAttribute('aria-pressed', false);
    document.getElementById('pipeline').append(chip);
    if (atFirst.includes(stage)) toggle();
  });
}

function pointedAt(event) {
  return event.composedPath().find(node => focusOf.has(node));
}

function followPointer() {
  let pointed, clicked;
  document.addEventListener('mouseover', event => {
    const node = pointedAt(event);
    if (node !== pointed && !held) light(focusOf.get(node)?.());
    pointed = node;
  });
  document.addEventListener('click', event => {
    const node = pointedAt(event);
    if (!node || !getSelection().isCollapsed) return;
    clicked = held && node === clicked ? undefined : node;
    hold(focusOf.get(clicked)?.(), node);
  });
  document.addEventListener('keydown', event => {
    if (event.key === 'Escape') hold(undefined);
  });
}

/** An address that ends in `#L12` opens with line 12 held. */
function followAddress() {
  const line = Number(location.hash.match(/^#L(\d+)$/)?.[1]);
  const spans = [...data.spans.keys()].filter(span => data.spans[span][1] === line);
  if (spans.length) hold(makeFocus(spans), null);
}

document.title = `kenaz: ${data.files.map(file => file.name).join(', ')}`;
document.getElementById('heading').textContent = data.heading;
document.getElementById('theme').addEventListener('click', () => {
  const root = document.documentElement;
  const isDark = root.style.colorScheme ? root.style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.style.colorScheme = isDark ? 'light' : 'dark';
});
if (data.files.length) document.getElementById('panes').append(Object.assign(element('div'), { id: 'files' }));
data.files.forEach(file => mount('files', sourcePane(file)));
mount('findings', explainPanel());
mount('findings', graphPanel());
if (data.profile) mount('findings', profilePanel(data.profile));
mountStages();
followPointer();
followAddress();
addEventListener('hashchange', followAddress);
