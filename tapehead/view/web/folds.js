// A fold is a button and the element before or after it. What it hides stays in the document, for search to mark.

const FOLD_ROWS_MIN = 3; // fewer take no more room than the button would

// `content` is hidden while the fold is shut. `words` are the button's words when it is shut, and when it is open.
function fold(content, words, ...children) {
  const button = make("button", "fold", ...children);
  Object.assign(button, { content, words });
  content.classList.add("folded");
  content.button = button;
  setFold(button, false);
  return button;
}

function setFold(button, open) {
  if (open) finish(button.content);
  button.setAttribute("aria-expanded", open);
  button.content.classList.toggle("shut", !open);
  // Not a text node, which search would find.
  if (button.words) button.ariaLabel = button.dataset.label = button.words[Number(open)];
}

// Plain text stands in for rows until they are shown. A match that reaches into that text must keep its marks.
function finish(content) {
  if (content.rows && !content.querySelector("mark")) content.replaceChildren(make("div", "", content.rows()));
  content.rows = null;
}

const isOpen = (button) => button.getAttribute("aria-expanded") === "true";

// The buttons of the shut folds that hide an element.
function foldsOver(element) {
  const buttons = [];
  for (let at = element.closest(".shut"); at; at = at.parentElement.closest(".shut")) buttons.push(at.button);
  return buttons;
}

// Rows as children for an element, with each run of those that are not `kept` behind a fold.
// A folded run of text that `canWait` is built when its fold is first opened.
function foldRows(rows, kept, build, noun, canWait = () => false) {
  const children = [];
  const add = (start, stop) => children.push(make("div", "", build(rows.slice(start, stop), start)));
  let done = 0;
  for (let start = 0, stop = 0; start < rows.length; start = ++stop) {
    while (stop < rows.length && !kept(stop)) stop++;
    if (stop - start < FOLD_ROWS_MIN) continue;
    add(done, start);
    const [run, first] = [rows.slice(start, stop), start];
    if (canWait(run)) {
      children.push(Object.assign(make("div", "waiting", run.join("")), { rows: () => build(run, first) }));
    } else {
      add(start, stop);
    }
    done = stop;
    const more = noun(start, stop);
    children.splice(-1, 0, fold(children.at(-1), [`Show ${more}`, `Hide ${more}`]));
  }
  add(done, rows.length);
  return children;
}
