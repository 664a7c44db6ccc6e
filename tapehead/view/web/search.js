// Counts a query's matches in the page's data, and marks them in the elements that are in the document.

const MARKS_MAX = 50; // in one entry at a time

class Search {
  // `candidates` are indexes into the entries.
  constructor(query, candidates) {
    const source = query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s/g, "\\s");
    this.pattern = new RegExp(source, "giu");
    this.indexes = []; // of the entries that match
    this.before = []; // how many matches come before each of them
    this.total = 0;
    for (const index of candidates) {
      const entry = data.entries[index];
      let count = 0;
      for (const text of (entry.texts ??= textsOf(entry))) while (this.pattern.test(text)) count++;
      if (!count) continue;
      this.indexes.push(index);
      this.before.push(this.total);
      this.total += count;
    }
  }

  // The entry that has a match, and the match's number within it. Both numbers count from 0.
  locate(match) {
    const place = this.before.findLastIndex((before) => before <= match);
    return [this.indexes[place], match - this.before[place]];
  }

  // The first match in an entry or after it.
  firstFrom(index) {
    return this.before[this.indexes.findIndex((each) => each >= index)] ?? 0;
  }

  // The marks of an entry's nth match. There are several if it spans elements.
  marksOf(article, nth) {
    const find = () => [...article.querySelectorAll(`mark[data-nth="${nth}"]`)];
    if (!find().length) this.mark(article, nth - (nth % MARKS_MAX));
    return find();
  }

  mark(article, from = 0) {
    for (const mark of article.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
    let nth = 0;
    for (const block of article.querySelectorAll(".text")) {
      const spans = [];
      for (const found of block.textContent.matchAll(this.pattern)) {
        if (nth >= from + MARKS_MAX) break;
        if (nth >= from) spans.push({ start: found.index, stop: found.index + found[0].length, nth });
        nth++;
      }
      if (spans.length) Search.wrap(block, spans);
    }
  }

  static wrap(block, spans) {
    const nodes = [];
    for (const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
      nodes.push(walker.currentNode);
    }
    let offset = 0;
    for (const node of nodes) {
      const [text, pieces] = [node.data, []];
      let done = 0;
      while (spans.length && spans[0].start < offset + text.length) {
        const [start, stop] = [Math.max(spans[0].start - offset, 0), spans[0].stop - offset];
        const mark = make("mark", "", text.slice(start, stop));
        mark.dataset.nth = spans[0].nth;
        pieces.push(text.slice(done, start), mark);
        done = stop;
        if (stop > text.length) break;
        spans.shift();
      }
      if (pieces.length) node.replaceWith(...pieces, text.slice(done));
      offset += text.length;
    }
  }
}
