// Panes of code.
//
// A *focus* is what is pointed at: `spans` are the positions that light up, `related` those that
// have a part in it, and `kernels` the names of the kernels that it is in. With `isWhole`, it is
// those kernels themselves.

const LINE_HEIGHT = 18, LETTER_WIDTH = 7.3;
/** How much of a line's indentation stays in sight when it is scrolled to. */
const SHOWN_INDENT = 4;
/** Rows are laid out in chunks, and only chunks that are in sight. */
const CHUNK_ROWS = 64;
const TICK_STEPS = 200;

/** The focus of each element that can be pointed at, made on demand. */
const focusOf = new WeakMap();

function kernelsWith(spans) {
  return data.graph.tasks.filter(task => task.spans.some(span => spans.includes(span))).map(task => task.name);
}

function makeFocus(spans, { kernels = kernelsWith(spans), related = [], isWhole = false } = {}) {
  return { spans: new Set(spans), related: new Set(related), kernels: new Set(kernels), isWhole };
}

/** The hue that marks a kernel wherever it appears. */
const hues = new Map(data.graph.tasks.map(({ name }, position) => [name, (205 + 137.5 * position) % 360]));

/**
 * Lines of code that fold and light up. Each line has `text`, `number` and `spans`, and perhaps
 * `kernel`, `outcomes` and `startsExcerpt`.
 */
class Pane {
  constructor(id, title, language, lines) {
    Object.assign(this, { language, lines, folds: folds(lines), folded: new Set(), lit: [], styled: [], chunks: [] });
    this.code = element('div', 'code');
    this.code.style.minWidth = `${lines.reduce((most, line) => Math.max(most, line.text.length), 0) + 10}ch`;
    this.scroller = element('div', 'scroller', this.code);
    this.scroller.tabIndex = 0;
    this.ticks = element('div', 'ticks');
    Object.assign(this, panel(id, title, element('div', 'view', this.scroller, this.ticks)));
    this.count = element('span', 'count');
    this.head.append(
      this.count,
      button('', 'Previous lit lines', () => this.step(-1), '↑'),
      button('', 'Next lit lines', () => this.step(1), '↓'),
      button('', 'Fold or unfold all', () => this.foldAll(), '±'),
    );
    this.rows = lines.map((line, position) => this.makeRow(line, position));
    for (let start = 0; start < lines.length; start += CHUNK_ROWS) {
      this.chunks.push(element('div', 'chunk', ...this.rows.slice(start, start + CHUNK_ROWS)));
    }
    this.chunks.forEach(chunk => this.code.append(chunk));
    this.layOut();
  }

  makeRow(line, position) {
    const text = element('span', 'text');
    for (const { text: token, index, kind } of tokens(line.text, this.language)) {
      const isAt = span => data.spans[span][2] > index && data.spans[span][2] <= index + token.length;
      const starts = line.outcomes ? line.spans.filter(isAt) : [];
      const node = kind || starts.length ? element('span', kind, token) : token;
      if (starts.length) (line.operations ??= []).push({ node, spans: starts });
      text.append(node);
    }
    text.normalize();
    const fold = this.folds.has(position)
      ? button('fold', 'Fold or unfold', () => this.toggle(position)) : element('span', 'fold');
    fold.tabIndex = -1;
    const row = element('div', 'row', element('span', 'margin', element('span', 'gutter', String(line.number)), fold), text);
    row.dataset.line = line.number;
    for (const outcome of line.outcomes ?? []) row.append(badge(outcome));
    row.classList.toggle('excerpt', Boolean(line.startsExcerpt) && position > 0);
    row.classList.toggle('live', line.spans.length > 0);
    if (line.kernel) {
      row.classList.add('in-kernel');
      row.style.setProperty('--hue', hues.get(line.kernel));
    }
    if (line.spans.length || line.kernel) {
      focusOf.set(row, () => makeFocus(line.spans, line.kernel ? { kernels: [line.kernel] } : {}));
    }
    return row;
  }

  toggle(position) {
    if (!this.folded.delete(position)) this.folded.add(position);
    this.layOut();
  }

  /** Folds everything but the outermost braces, or else unfolds everything. */
  foldAll() {
    const inner = [...this.folds.keys()].filter(position => this.lines[position].text.startsWith(' '));
    this.folded = new Set(inner.some(position => this.folded.has(position)) ? [] : inner);
    this.layOut();
  }

  /** Hides what is folded. `shownAs` is the line that stands for each, and `heights` its place among those shown. */
  layOut() {
    [this.shownAs, this.heights] = [[], []];
    let [shown, header, end] = [0, 0, 0];
    this.rows.forEach((row, position) => {
      row.hidden = position < end;
      row.classList.toggle('folded', this.folded.has(position));
      if (!row.hidden) [header, end, shown] = [position, this.folded.has(position) ? this.folds.get(position) : 0, shown + 1];
      this.shownAs.push(header);
      this.heights.push(shown - 1);
    });
    for (const chunk of this.chunks) {
      chunk.style.height = `${[...chunk.children].filter(row => !row.hidden).length * LINE_HEIGHT}px`;
    }
    this.light(this.focus);
  }

  light(focus) {
    this.focus = focus;
    this.styled.splice(0).forEach(node => node.classList.remove('lit', 'related', 'heads'));
    const style = (node, name) => {
      node.classList.add(name);
      this.styled.push(node);
    };
    const hasKernels = this.lines.some(line => line.kernel);
    const isLit = line => focus.isWhole && hasKernels
      ? focus.kernels.has(line.kernel) : line.spans.some(span => focus.spans.has(span));
    this.lit = [];
    if (focus) this.lines.forEach((line, position) => {
      const row = this.rows[this.shownAs[position]];
      if (isLit(line)) {
        this.lit.push(position);
        style(row, 'lit');
      } else if (line.spans.some(span => focus.related.has(span))) {
        style(row, 'related');
      }
      if (focus.kernels.has(line.kernel) && line.kernel !== this.lines[position - 1]?.kernel) style(row, 'heads');
      for (const { node, spans } of line.operations ?? []) {
        if (spans.some(span => focus.spans.has(span))) style(node, 'lit');
      }
    });
    this.count.textContent = this.lit.length ? `${this.lit.length} lit` : '';
    const rows = Math.max(this.heights.at(-1) + 1, this.scroller.clientHeight / LINE_HEIGHT);
    const steps = new Set(this.lit.map(position => Math.round(TICK_STEPS * (this.heights[position] + 0.6) / rows)));
    this.ticks.replaceChildren(...[...steps].map(step => {
      const tick = element('i');
      tick.style.top = `${100 * step / TICK_STEPS}%`;
      return tick;
    }));
  }

  /** The first line of each run of lit lines. */
  runs() {
    return this.lit.filter((position, k) => this.lit[k - 1] !== position - 1);
  }

  step(direction) {
    const runs = this.runs();
    const next = direction > 0 ? runs.find(run => run > this.at) ?? runs[0] : runs.findLast(run => run < this.at) ?? runs.at(-1);
    if (next !== undefined) this.show(next);
  }

  /** Scrolls to the lit lines, and to those in a kernel if there are any. */
  reveal() {
    const first = this.lit.find(position => this.lines[position].kernel) ?? this.lit[0];
    const top = this.heights[first] * LINE_HEIGHT - this.scroller.scrollTop;
    if (top < 0 || top > this.scroller.clientHeight - 3 * LINE_HEIGHT) this.show(first);
  }

  show(position) {
    this.at = position;
    const around = [...this.folded].filter(start => start < position && position < this.folds.get(start));
    if (around.filter(start => this.folded.delete(start)).length) this.layOut();
    this.scroller.scrollTop = this.heights[position] * LINE_HEIGHT - this.scroller.clientHeight / 4;
    const indent = this.lines[position].text.search(/\S/);
    this.scroller.scrollLeft = LETTER_WIDTH * (indent - SHOWN_INDENT);
  }
}

function badge(outcome) {
  const node = element('span', 'badge', outcome);
  node.dataset.outcome = outcome;
  return node;
}

function sourcePane(file) {
  const spansOf = Map.groupBy(data.spans.keys(), span => data.spans[span][0] === file.name && data.spans[span][1]);
  const lines = file.lines.map(([number, text], position) => {
    const spans = spansOf.get(number) ?? [];
    const notes = data.notes.filter(note => note.spans.some(span => spans.includes(span)));
    const startsExcerpt = file.lines[position - 1]?.[0] !== number - 1;
    return { number, text, spans, startsExcerpt, outcomes: new Set(notes.map(note => note.outcome)) };
  });
  const pane = new Pane('file', file.name, file.language, lines);
  pane.code.style.minWidth = 'max-content';
  if (!file.isFound) pane.head.after(element('p', 'note', 'This file was not found, so only the numbers of its lines are shown.'));
  return pane;
}

function stagePane(stage) {
  const lines = stage.spans.map(span => ({ spans: span === null ? [] : [span] }));
  stage.text.split('\n', lines.length).forEach((text, position) => Object.assign(lines[position], { text, number: position + 1 }));
  for (const [name, start, end] of stage.kernels) lines.slice(start, end).forEach(line => { line.kernel = name; });
  const pane = new Pane(stage.name, stage.name, stage.language, lines);
  // What no statement is behind is the emitter's library.
  for (const [start, end] of pane.folds) {
    const isLibrary = !lines[start].text.startsWith(' ') && lines.slice(start, end).every(line => !line.spans.length);
    if (isLibrary && ['c', 'wgsl'].includes(stage.language)) pane.folded.add(start);
  }
  pane.layOut();
  return pane;
}

