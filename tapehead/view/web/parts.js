// Builds the elements of an entry's parts. Each element of the class "text" holds exactly one text of `textsOfPart`.

const ROW = /[^\n]{1,160}\n?|\n/gu; // a long line folds as several rows
const DIFF_CONTEXT = 3;
const MATCHING_ROWS = 12;
const MARKDOWN_ROWS = 40;
const TAGS = /^(p|h[1-6]|ul|ol|li|blockquote|hr|pre|code|em|strong|s|a|small|table|thead|tbody|tr|th|td)$/;
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

const textOfNode = (node) => (typeof node === "string" ? node : node.slice(2).map(textOfNode).join(""));

function textsOfPart(part) {
  if (part.type === "image") return [];
  return [part.label, part.type === "markdown" ? (part.tree ?? []).map(textOfNode).join("") : part.text];
}

const searchable = (tag, classes, text) => text && make(tag, `${classes} text`.trim(), text);

// Which rows a search keeps in sight: those around its first matches.
function rowsAround(rows, pattern) {
  const kept = new Set();
  for (let n = 0; pattern && n < rows.length && kept.size < MATCHING_ROWS; n++) {
    if (rows[n].search(pattern) >= 0) for (const near of [n - 1, n, n + 1]) kept.add(near);
  }
  return kept;
}

// Shows the first `head` and the last `tail` rows, and folds those between.
function textBlock(text, classes, { pattern, head, tail }) {
  if (!text) return null;
  const rows = text.match(ROW);
  const matching = rowsAround(rows, pattern);
  const kept = (n) => n < head || n >= rows.length - tail || matching.has(n);
  const noun = (start, stop) => {
    const hidden = rows.slice(start, stop);
    const lines = hidden.filter((row) => row.endsWith("\n")).length + (stop === rows.length);
    return lines > hidden.length / 2 ? plural(lines, "more line") : plural(hidden.join("").length, "more character");
  };
  return make("div", `${classes} text`, foldRows(rows, kept, (run) => run.join(""), noun));
}

// For each line that replaces just one other, and for that one: how much of their starts and ends is the same.
function sharedEnds(lines) {
  const shared = new Map();
  const endOfRun = (n, sign) => {
    while (lines[n]?.[0] === sign) n++;
    return n;
  };
  for (let start = 0; start < lines.length; ) {
    const middle = endOfRun(start, "-");
    const stop = endOfRun(middle, "+");
    for (let n = start; n < middle && middle - start === stop - middle; n++) {
      const [a, b] = [lines[n], lines[n + middle - start]].map((line) => [...line]);
      const most = Math.min(a.length, b.length);
      let [head, tail] = [1, 0];
      while (head < most && a[head] === b[head]) head++;
      while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
      const ends = [a.slice(0, head), a.slice(a.length - tail)].map((part) => part.join("").length);
      if (head + tail > most / 3) shared.set(n, ends).set(n + middle - start, ends);
    }
    start = Math.max(stop, start + 1);
  }
  return shared;
}

function diffBlock(text, { pattern }, rowsMax) {
  if (!text) return null;
  const lines = text.match(/[^\n]*\n|[^\n]+/g);
  const shared = sharedEnds(lines.map((line) => line.replace(/\n?$/, "\n")));
  const isChange = (n) => Boolean(LINE_CLASSES[lines[n]?.[0]]);
  const kept = rowsAround(lines, pattern);
  const first = new Set();
  for (let n = 0; n < lines.length && first.size < rowsMax; n++) {
    for (let near = n - DIFF_CONTEXT; near <= n + DIFF_CONTEXT; near++) if (isChange(near)) first.add(n);
  }
  const row = (line, n) => {
    const classes = `line ${LINE_CLASSES[line[0]] ?? ""}`;
    if (!shared.has(n)) return make("div", classes, line);
    const [head, tail] = shared.get(n);
    const end = line.length - tail + !line.endsWith("\n");
    return make("div", classes, line.slice(0, head), make("b", "", line.slice(head, end)), line.slice(end));
  };
  const noun = (start, stop) => {
    const changes = lines.slice(start, stop).some((_, n) => isChange(start + n));
    return plural(stop - start, changes ? "more line" : "unchanged line");
  };
  const build = (run, start) => run.map((line, n) => row(line, start + n));
  const canWait = (run) => !pattern || run.join("").search(pattern) < 0;
  return make("div", "diff text", foldRows(lines, (n) => first.has(n) || kept.has(n), build, noun, canWait));
}

function lineCounts({ added, removed }) {
  const counts = [added && make("ins", "", `+${number(added)}`), removed && make("del", "", `−${number(removed)}`)];
  return make("span", "counts", counts);
}

function imageElement(url, description) {
  const image = make("img");
  Object.assign(image, { src: url, alt: description || "An image on the tape" });
  return image;
}

function markdownNode(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  if (tag === "img") return imageElement(attributes.src, attributes.alt);
  if (tag === "pre" && attributes.language === "diff") return diffBlock(children[0], {}, Infinity);
  const alignment = attributes.style?.replace("text-align:", "");
  const element = make(TAGS.test(tag) ? tag : "span", alignment, children.map(markdownNode));
  if (tag === "a") Object.assign(element, { href: attributes.href, target: "_blank", rel: "noopener noreferrer" });
  if (attributes.start) element.start = attributes.start;
  if (attributes.language) element.dataset.language = attributes.language;
  return tag === "table" ? make("div", "wide", element) : element;
}

function markdownBlock(part, rowsMax) {
  const nodes = (part.tree ?? []).filter((node) => node !== "");
  const block = make("div", "markdown text", nodes.map(markdownNode));
  for (const diff of block.querySelectorAll(".text")) diff.classList.remove("text");
  if ((block.textContent.match(/[^\n]{1,120}/g) ?? []).length <= rowsMax * 1.5) return block;
  block.classList.add(rowsMax < MARKDOWN_ROWS ? "clipped-short" : "clipped");
  return make("div", "", block, fold(block, ["Show all", "Show less"]));
}

// `how` is as for `entryElement`, with the numbers of rows to show of a text: `head`, `tail` and `prose`.
function partElement(part, how) {
  const label = searchable("span", "label", part.label);
  if (part.type === "image") {
    const image = imageElement(part.text);
    return make("figure", "", image, fold(image, ["Enlarge", "Shrink"]));
  }
  if (part.type === "diff") {
    const title = make("div", "file", label, make("span", "verb", part.verb), lineCounts(part));
    return make("div", "change", title, diffBlock(part.text, how, how.diff(part.label)));
  }
  if (part.type === "notice") {
    const content = make("div", "", searchable("div", "code", part.text));
    return make("div", "aside", fold(content, null, label), content);
  }
  if (part.type === "markdown") return make("div", "part", label, markdownBlock(part, how.prose ?? MARKDOWN_ROWS));
  const classes = part.type === "code" ? "code" : "plain";
  const isDiff = part.type === "code" && !how.failed && /^diff --git .*\n/.test(part.text);
  const block = isDiff ? diffBlock(part.text, how, how.head) : textBlock(part.text, classes, how);
  const isShort = (part.text ?? "").length < 50 && !part.text?.includes("\n");
  return make("div", isShort ? "part short" : "part", label, block);
}
