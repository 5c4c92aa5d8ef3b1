// The Markdown that models write, as nodes. HTML stays text, and an image is only a link to it.

const DEEPEST = 12; // quotes, lists and emphasis inside each other

// ---- Spans ----

// A span's length is bounded, so that a mark which is never closed costs little.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[\\`*_~|#<>$!.+-])/,
    /(?<!`)(?<ticks>`+)(?!`)(?<code>.{1,999}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,999})\]\((?<target>(?:[^\s()]|\([^\s()]*\)){1,2000})(?: "[^"]*")?\)/,
    /<(?<bracketed>(?:https?|mailto):[^\s<>]+)>/,
    /(?<bare>\bhttps?:\/\/(?:[^\s<>()]|\([^\s<>()]*\))*(?:[\w/=#]|\([^\s<>()]*\)))/,
    /\*\*(?=\S)(?<strong>.{1,999}?)(?<=\S)\*\*(?!\*)/,
    /(?<![\w*])\*(?![\s*])(?<em>(?:\*\*[^*]{1,999}\*\*|[^*]){1,999}?)(?<=\S)\*(?!\*)/,
    /(?<!\w)__(?=\S)(?<lowStrong>[^_]{1,999})(?<=\S)__(?!\w)/,
    /(?<!\w)_(?=\S)(?<lowEm>[^_]{1,999})(?<=\S)_(?!\w)/,
    /~~(?<del>.{1,999}?)~~/,
    /\n/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

function link(href, label) {
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

function spanNode(found, depth) {
  const { escaped, code, label, target, bracketed, bare, del, ...marks } = found.groups;
  const strong = marks.strong ?? marks.lowStrong;
  const em = marks.em ?? marks.lowEm;
  if (escaped) return escaped;
  if (code) return element("code", {}, code);
  if (target && !/^(https?:\/\/|mailto:)/i.test(target)) return found[0];
  if (target) return link(target, label ? spans(label, depth + 1) : target);
  if (bracketed ?? bare) return link(bracketed ?? bare, bracketed ?? bare);
  if (strong) return element("strong", {}, spans(strong, depth + 1));
  if (em) return element("em", {}, spans(em, depth + 1));
  return del ? element("del", {}, spans(del, depth + 1)) : element("br");
}

function spans(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  const nodes = [];
  let done = 0;
  for (const found of text.matchAll(SPAN)) {
    nodes.push(text.slice(done, found.index), spanNode(found, depth));
    done = found.index + found[0].length;
  }
  return [nodes, text.slice(done)];
}

// ---- Blocks ----
// A reader looks at lines[at]. If its kind of block starts there, it gives the line after the block
// and a function that builds it.

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;

const isBlank = (line) => line.trim() === "";
const indentOf = (line) => line.search(/[^ ]|$/);
const outdent = (line, columns) => line.slice(Math.min(columns, indentOf(line)));

function firstLineNot(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at], at)) at++;
  return at;
}

function codeBlock(code, language) {
  const bar = element("div", {}, element("span", {}, language), copyButton("Copy the code", code));
  const text = element("code", {}, highlight(code, language.toLowerCase()));
  return element("div", { className: "code" }, bar, element("pre", { tabIndex: 0 }, text));
}

// One that is still being written runs to the end.
function readFence(lines, at) {
  const [, indent, fence, language] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return null;
  const isFence = (text) => /^(`+|~+)$/.test(text) && text.startsWith(fence);
  const closes = (line) => indentOf(line) < indent.length + 4 && isFence(line.trim());
  const last = firstLineNot(lines, at + 1, (line) => !closes(line));
  const code = lines.slice(at + 1, last).map((line) => outdent(line, indent.length));
  return { end: last + 1, build: () => codeBlock(code.join("\n"), language) };
}

// The page's own headings have the first two levels.
function readHeading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  const build = () => element(`h${Math.min(marks.length + 2, 6)}`, {}, spans(text));
  return marks && { end: at + 1, build };
}

function readRule(lines, at) {
  return RULE.test(lines[at]) && { end: at + 1, build: () => element("hr") };
}

function readQuote(lines, at, depth) {
  const end = firstLineNot(lines, at, (line) => QUOTE.test(line));
  const inside = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at && { end, build: () => element("blockquote", {}, blockNodes(inside, depth + 1)) };
}

// Models indent carelessly, so whatever is further in than an item's mark belongs to it.
function readItem(lines, at) {
  const [mark, indent] = ITEM.exec(lines[at]);
  const belongs = (line) => isBlank(line) || indentOf(line) > indent.length;
  const end = firstLineNot(lines, at + 1, belongs);
  const rest = lines.slice(at + 1, end).map((line) => outdent(line, mark.length));
  return { end, lines: [lines[at].slice(mark.length), ...rest] };
}

function readList(lines, at, depth) {
  const first = ITEM.exec(lines[at]);
  if (!first) return null;
  const start = first[2];
  const continues = (line) => ITEM.test(line) && !RULE.test(line) && !ITEM.exec(line)[2] === !start;
  const items = [];
  for (; at < lines.length && continues(lines[at]); at = items.at(-1).end) {
    items.push(readItem(lines, at));
  }
  const rows = () => items.map((item) => element("li", {}, blockNodes(item.lines, depth + 1)));
  const build = () => (start ? element("ol", { start }, rows()) : element("ul", {}, rows()));
  return { end: at, build };
}

function cellsOf(line) {
  const inside = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inside.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function startsTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return false;
  return cellsOf(lines[at + 1]).every((cell) => /^:?-+:?$/.test(cell));
}

function table([head, rule, ...body]) {
  const alignOf = (
    dashes,
  ) => (!dashes?.endsWith(":") ? "" : dashes[0] === ":" ? "center" : "right");
  const cell = (tag, text, column) =>
    element(tag, { className: alignOf(rule[column]) }, spans(text));
  const row = (tag, cells) =>
    element("tr", {}, cells.map((text, column) => cell(tag, text, column)));
  const rows = element("tbody", {}, body.map((cells) => row("td", cells)));
  const grid = element("table", {}, element("thead", {}, row("th", head)), rows);
  return element("div", { className: "table", tabIndex: 0 }, grid);
}

function readTable(lines, at) {
  if (!startsTable(lines, at)) return null;
  const end = firstLineNot(lines, at + 2, (line) => line.includes("|"));
  return { end, build: () => table(lines.slice(at, end).map(cellsOf)) };
}

function readParagraph(lines, at) {
  const interrupts = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((mark) => mark.test(line));
  const continues = (line, index) =>
    !isBlank(line) && !interrupts(line) && !startsTable(lines, index);
  const end = firstLineNot(lines, at + 1, continues);
  return { end, build: () => element("p", {}, spans(lines.slice(at, end).join("\n").trim())) };
}

const READERS = [readFence, readHeading, readRule, readQuote, readList, readTable, readParagraph];

function readBlocks(lines, depth) {
  const readers = depth > DEEPEST ? [readParagraph] : READERS;
  const blocks = [];
  for (let at = firstLineNot(lines, 0, isBlank); at < lines.length;) {
    const block = readers.reduce((found, read) => found || read(lines, at, depth), null);
    blocks.push({ source: lines.slice(at, block.end).join("\n"), build: block.build });
    at = firstLineNot(lines, block.end, isBlank);
  }
  return blocks;
}

const blockNodes = (lines, depth) => readBlocks(lines, depth).map((block) => block.build());

// ---- The interface ----

const blockSources = new WeakMap();

// As the text grows, only the blocks that changed are built again.
function showMarkdown(parent, text) {
  const nodes = readBlocks(text.split(/\r?\n/), 0).map(({ source, build }, index) => {
    const shown = parent.children[index];
    const node = blockSources.get(shown) === source ? shown : build();
    blockSources.set(node, source);
    return node;
  });
  arrange(parent, nodes);
}
