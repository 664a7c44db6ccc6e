// The entries that are listed. Only a window of them is in the document, and it moves as the reader scrolls.

const WINDOW_SIZE = 300;
const EDGE = 50; // entries that fill a screen
const OVERVIEW = -1; // stands in a list as an entry's index does
const GAP = 10; // between the header and what was gone to

// How much of the window's top the header hides.
const covered = () => document.querySelector("header").offsetHeight;

function isInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > covered() + GAP && top < innerHeight;
}

class List {
  // `build` makes the element for an index. `folds` says which folds the reader has opened or shut.
  constructor(indexes, build, folds) {
    Object.assign(this, { indexes, build, folds });
    this.box = byId("entries");
    this.box.replaceChildren();
    this.first = this.stop = 0; // the window's places in `indexes`
    this.fill(0, 0);
  }

  // The element of a listed entry. The window moves to it if need be.
  element(index) {
    const place = this.indexes.indexOf(index);
    if (this.wouldRunOut(place < this.first + EDGE, place >= this.stop - EDGE)) this.center(place);
    return this.box.children[place - this.first];
  }

  // Whether the reader is near an end of the window, and there are entries beyond it.
  wouldRunOut(isNearFirst, isNearLast) {
    return (isNearFirst && this.first > 0) || (isNearLast && this.stop < this.indexes.length);
  }

  center(place) {
    const first = Math.max(0, Math.min(place - WINDOW_SIZE / 2, this.indexes.length - WINDOW_SIZE));
    this.fill(first, Math.min(first + WINDOW_SIZE, this.indexes.length));
  }

  // Elements that stay are left alone, so that they keep the focus and the selection.
  fill(first, stop) {
    const made = (from, to) => this.indexes.slice(from, Math.max(from, to)).map((index) => this.make(index));
    [...this.box.children].forEach((element, n) => {
      if (this.first + n < first || this.first + n >= stop) element.remove();
    });
    this.box.prepend(...made(first, Math.min(stop, this.first)));
    this.box.append(...made(Math.max(first, this.stop), stop));
    [this.first, this.stop] = [first, stop];
    for (const [id, count] of [["earlier", first], ["later", this.indexes.length - stop]]) {
      byId(id).hidden = !count;
      byId(id).textContent = `${number(count)} ${id}`;
    }
    byId("footer").hidden = stop < this.indexes.length;
  }

  make(index) {
    const element = this.build(index);
    Object.assign(element, { index, tabIndex: -1 });
    element.querySelectorAll(".fold").forEach((button, n) => {
      button.key = `${index}/${n}`;
      if (button.key in this.folds) setFold(button, this.folds[button.key]);
    });
    return element;
  }

  setFold(button, open) {
    setFold(button, open);
    this.folds[button.key] = open;
  }

  // The element at a height in the window, or the nearest one.
  at(y) {
    const elements = this.box.children;
    let [low, high] = [0, elements.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (elements[middle].getBoundingClientRect().bottom <= y) low = middle + 1;
      else high = middle;
    }
    return elements[low];
  }

  top() {
    return this.at(covered() + GAP);
  }

  // Scrolls until the element's top is `offset` below the header.
  show(element, offset = GAP) {
    scrollBy(0, element.getBoundingClientRect().top - covered() - offset);
  }

  offsetOf(element) {
    return element.getBoundingClientRect().top - covered();
  }

  // Moves the window once the reader has come near one of its ends.
  follow() {
    const { top, bottom } = this.box.getBoundingClientRect();
    const margin = 2 * innerHeight;
    if (!this.wouldRunOut(top > -margin, bottom < innerHeight + margin)) return;
    const anchor = this.top();
    const offset = this.offsetOf(anchor);
    this.center(this.indexes.indexOf(anchor.index));
    this.show(anchor, offset);
  }
}
