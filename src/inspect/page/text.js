// Elements and tokens. The scripts of this folder are joined into one module, this one first.

const data = JSON.parse(document.getElementById('data').textContent);

/** An element. A child that is a string becomes a text node, which is how all data gets in. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, title, action, ...children) {
  const node = element('button', className, ...children);
  Object.assign(node, { type: 'button', title });
  node.addEventListener('click', event => {
    event.stopPropagation();
    action();
  });
  return node;
}

/** A titled box. */
function panel(id, title, ...children) {
  const head = element('h2', '', element('span', 'title', title));
  const node = element('section', 'panel', head, ...children);
  node.dataset.name = id;
  return { node, head };
}

const words = list => new Set(list.split(' '));

/** For each language, its keywords, and the words that say where the parallelism and the memory are. */
const LANGUAGES = {
  rust: {
    keywords: words('as const else enum fn for if impl in let loop match mod move mut pub return struct use where while'),
    marked: words(''),
  },
  ir: {
    keywords: words('kenaz fn host foreign if else for while do from yield with to at into after keep commutative combine ' +
      'offsets count check call index reshape print lend adopt free group flat tiled local default'),
    marked: words('map reduce reduce_segments scan filter scatter update update_slice copy own cmp_size_le ' +
      'seg_map seg_red seg_red_segments seg_scan seg_filter seg_hist'),
  },
  imp: {
    keywords: words('fn let var if else for in step loop while return where fail call parallel groups of local as result free'),
    marked: words('launch dispatch lanes each_lane in_turn allocate allocate_zeros scratch copy stream compress barrier'),
  },
  c: {
    keywords: words('static const typedef struct if else for while break return inline _Alignas KZ_INLINE'),
    marked: words('launch allocate'),
  },
  clif: {
    keywords: words('function jump brif return cold'),
    marked: words('call call_indirect'),
  },
  wgsl: {
    keywords: words('fn let var const override struct alias enable if else for while loop break continue return switch case default'),
    marked: words('workgroupBarrier storageBarrier workgroup'),
  },
};

const TOKEN = new RegExp([
  /(?<comment>\/\/.*|\/\*.*?(?:\*\/|$))/,
  /(?<string>"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)')/,
  /(?<variable>%\w+|\bv\d+\b)/,
  /(?<number>\b\d\w*(?:\.\d\w*)?)/,
  /(?<attribute>^#\w+|@\w+)/,
  /(?<word>[\p{L}_][\p{L}\p{N}_]*)/u,
  /[^]/,
].map(part => part.source).join('|'), 'gu');

const TYPE = /^(?:[iufm]\d+(?:x\d+u?)?|bool|[iu]size|void|int|long|short|char|signed|unsigned|float|double|_Bool|vec\d|array|atomic|kz_\w+|[A-Z][a-z]\w*)$/;

/** The tokens of a line, each with the class that colours it, if any. */
function tokens(line, language) {
  const { keywords, marked } = LANGUAGES[language];
  return Array.from(line.matchAll(TOKEN), ({ 0: text, index, groups }) => {
    let kind = Object.keys(groups).find(name => groups[name] !== undefined);
    if (kind === 'word') {
      kind = marked.has(text) ? 'marked' : keywords.has(text) ? 'keyword' : TYPE.test(text) ? 'type'
        : line[index + text.length] === '(' ? 'call' : 'name';
    }
    return { text, index, kind };
  });
}

/** For each line that opens a brace, the line that closes it, if others lie between. */
function folds(lines) {
  const ends = new Map(), open = [];
  lines.forEach(({ text, startsExcerpt }, position) => {
    if (startsExcerpt) open.length = 0;
    for (const [brace] of text.matchAll(/"(?:[^"\\]|\\.)*"|'[{}]'|\/\/.*|[{}]/g)) {
      if (brace === '{') open.push(position);
      const start = brace === '}' ? open.pop() : undefined;
      if (position - start > 1) ends.set(start, position);
    }
  });
  return ends;
}

/** A position as the name of its file, without the folders, and its line. */
function place(span) {
  const [file, line] = data.spans[span];
  return `${file.split('/').pop()}:${line}`;
}

