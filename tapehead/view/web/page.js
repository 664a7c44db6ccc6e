// Keeps the list, the address, the history and the focus in step with each other.

const FILTERS = {
  requests: ["request", "user", (entry) => entry.type === "message" && entry.name === "user"],
  messages: ["message", "assistant", (entry) => entry.type === "message"],
  calls: ["call", "tool", (entry) => entry.type === "call"],
  edits: ["edit", "edit", isEdit],
  searches: ["web search", "tool", (entry) => entry.type === "search" || /^(google_)?web_?search$/i.test(entry.name)],
  failures: ["failure", "bad", (entry) => entry.failed],
  unanswered: ["unanswered call", "warn", isUnanswered],
  aborted: ["aborted turn", "warn", (entry) => entry.type === "aborted"],
  "taken-back": ["taken-back entry", "event", (entry) => entry.taken_back],
  compactions: ["compaction", "event", (entry) => entry.type === "compaction"],
  losses: ["loss", "bad", isLoss],
  repairs: ["repair", "warn", (entry) => entry.type === "repair"],
  torn: ["torn tail", "warn", (entry) => entry.type === "torn"],
};
const TYPING_MS = 150;
const SCROLLING_MS = 120;

const { entries } = data;
const field = byId("search");
const timeline = new Timeline(byId("timeline"), entries, (index) => go({ id: idOf(index) }));

let view = null; // as `viewAt` gives it
let list = null;
let search = null;
let width = innerWidth;
let typing = null; // the timers
let scrolling = null;
let typedFrom = null; // while a search is being typed, the entry at which the reader was before

function isListed(entry) {
  const isItsDiff = (part) => part.type === "diff" && part.label === view.file;
  const isOfFile = !view.file || entry.files?.includes(view.file) || entry.parts?.some(isItsDiff);
  return isOfFile && (!view.show || FILTERS[view.show][2](entry));
}

// A list of edits is there to be read, so it shows more of each.
function diffRows(file) {
  if (view.file) return file === view.file ? 300 : 0;
  return view.show === "edits" ? 100 : 30;
}

function build(index) {
  if (index === OVERVIEW) return overviewElement((id) => entries[indexOf(id)]);
  const article = entryElement(entries[index], { pattern: search?.pattern, diff: diffRows });
  search?.mark(article);
  const first = article.querySelector("mark");
  for (const button of first ? foldsOver(first) : []) setFold(button, true);
  return article;
}

function relist(folds) {
  const filtered = [...entries.keys()].filter((index) => isListed(entries[index]));
  search = view.q ? new Search(view.q, filtered) : null;
  const listed = search?.indexes ?? filtered;
  list = new List(view.q || view.show || view.file ? listed : [OVERVIEW, ...listed], build, folds);
  list.listed = listed;
  showControls();
  timeline.paint(listed);
}

// Shows a view. `left` is what `remember` stored with it, if the reader has been there before.
function show(wanted, left, takesFocus = true) {
  clearTimeout(scrolling);
  if (!Object.hasOwn(FILTERS, wanted.show)) wanted.show = "";
  const isSameList = view && ["show", "file", "q"].every((name) => view[name] === wanted[name]);
  view = wanted;
  if (left || !isSameList) relist(left?.folds ?? {});
  if (field.value !== view.q) field.value = view.q;
  if (view.match > (search?.total ?? 0)) view.match = 0;
  showCount();
  for (const element of document.querySelectorAll(".current")) element.classList.remove("current");
  const element = list.indexes.length ? goToPlace(left) : byId("footer");
  if (takesFocus) focusIn(element, left);
  outline();
}

function goToPlace(left) {
  const nearest = (index) => list.element(list.indexes.find((each) => each >= index) ?? list.indexes.at(-1));
  const [index, nth] = view.match ? search.locate(view.match - 1) : [indexOf(view.id)];
  const isAtMatch = view.match && !left && (!view.id || indexOf(view.id) === index);
  const element = nearest(isAtMatch ? index : indexOf(view.id));
  const article = view.match && [...list.box.children].find((each) => each.index === index);
  const marks = article ? search.marksOf(article, nth) : [];
  for (const mark of marks) mark.classList.add("current");
  if (isAtMatch) {
    view.id = idOf(index);
    for (const button of marks.flatMap(foldsOver)) list.setFold(button, true);
    list.show(element);
    if (marks[0].getBoundingClientRect().bottom > innerHeight * 0.8) list.show(marks[0], (innerHeight - covered()) / 3);
    marks[0].scrollIntoView({ block: "nearest", inline: "nearest" }); // a table scrolls sideways
  } else if (left) {
    list.show(element, left.offset);
  } else if (!view.id) {
    scrollTo(0, 0);
  } else {
    element.classList.add("current");
    list.show(entries[element.index]?.result?.id === view.id ? element.querySelector(".answer") : element);
  }
  return element;
}

function focusIn(element, left) {
  const [index, nth] = left?.focus ?? [];
  const holder = [...list.box.children].find((each) => each.index === index);
  const before = holder?.querySelectorAll("a, button")[nth];
  (before && isInSight(before) ? before : element).focus({ preventScroll: true });
}

// Writes the reader's place into the address, and into the history what an address cannot hold.
function remember() {
  clearTimeout(scrolling);
  const elements = [...list.box.children];
  const named = elements.find((element) => element.index === indexOf(view.id));
  const isAtOverview = !scrollY && elements[0]?.index === OVERVIEW && document.body.offsetHeight > innerHeight;
  const element = named && isInSight(named) && !isAtOverview ? named : list.top();
  if (element && element !== named) view.id = idOf(element.index);
  const holder = elements.find((each) => each.contains(document.activeElement));
  const focus = holder && [holder.index, [...holder.querySelectorAll("a, button")].indexOf(document.activeElement)];
  history.replaceState({ offset: element ? list.offsetOf(element) : 0, folds: list.folds, focus }, "", addressOf(view));
}

// Goes to a view as a link does, so that Back returns.
function go(fields, takesFocus = true) {
  typedFrom = null;
  remember();
  const address = addressOf(fields);
  if (address !== (location.hash || "#")) history.pushState(null, "", address);
  show(viewAt(address), null, takesFocus);
}

// Changes the view within one step of the history.
function adjust(fields) {
  show({ ...view, ...fields }, null, false);
  remember();
}

function goToEnd() {
  list.center(list.indexes.length);
  scrollTo(0, document.documentElement.scrollHeight);
  const last = list.box.lastElementChild;
  if (last) view.id = idOf(last.index);
  (last ?? byId("footer")).focus({ preventScroll: true });
  remember();
}

function goToStart() {
  adjust({ id: "", match: 0 });
  list.box.firstElementChild?.focus({ preventScroll: true });
}

// A whole search is one step of the history, however many letters it has.
function searchFor(q) {
  clearTimeout(typing);
  typing = null;
  if (q === view.q) return;
  if (!q) {
    go({ ...view, q, match: 0, id: typedFrom ?? view.id }, false);
  } else if (typedFrom === null) {
    remember();
    const from = view.id;
    go({ ...view, q, match: 0, id: "" }, false);
    typedFrom = from;
  } else {
    adjust({ q, match: 0, id: "" });
  }
}

function startSearch() {
  field.focus();
  field.select();
}

function step(by) {
  searchFor(field.value);
  if (!search?.total) return;
  typedFrom = null;
  const from = view.match ? view.match - 1 : search.firstFrom(list.top().index) - (by > 0);
  adjust({ match: ((from + by + search.total) % search.total) + 1, id: "" });
}

// Turning a filter off leaves the reader at the same entry, among its neighbours.
function filterBy(name, takesFocus) {
  remember();
  go({ q: view.q, show: name, id: name ? "" : view.id }, takesFocus);
}

function showControls() {
  const present = Object.entries(FILTERS)
    .map(([name, [noun, tone, test]]) => [name, tone, entries.filter(test).length, noun])
    .filter(([name, , count]) => count || name === view.show)
    .map(([name, tone, count, noun]) => [name, tone, plural(count, noun)]);
  const choices = [["", "dim", "All"], ...present, ...(view.file ? [["file", "edit", view.file]] : [])];
  const chosen = view.file ? "file" : view.show;
  byId("menu").replaceChildren(...choices.map(([name, , words]) => new Option(words, name, false, name === chosen)));
  byId("filters").replaceChildren(...choices.map(([name, tone, words]) => {
    const button = make("button", `tone-${tone}`, words);
    button.setAttribute("aria-pressed", name === chosen);
    button.onclick = () => filterBy(name === chosen ? "" : name);
    return button;
  }));
  byId("stepper").hidden = !search;
  const notes = [
    !entries.length ? "There are no frames to show." : !list.listed.length && "Nothing matches.",
    data.left_out && `Left out: ${plural(data.left_out, "frame")} with no message, which --raw shows.`,
    `Tape ${data.id}. Times are local.`,
  ];
  byId("footer").textContent = notes.filter(Boolean).join(" ");
  fitHeader();
}

function showCount() {
  const total = search?.total ?? 0;
  byId("count").textContent = view.match ? `${number(view.match)} of ${number(total)}` : plural(total, "match");
  byId("previous").disabled = byId("next").disabled = !total;
}

function fitHeader() {
  document.documentElement.style.setProperty("--header", `${covered()}px`);
}

function outline() {
  const [first, last] = [list.top()?.index, list.at(innerHeight)?.index];
  timeline.outline(last >= 0 ? Math.max(first, 0) : undefined, last);
}

function controlsIn(box) {
  return [...box.querySelectorAll("a, button, input, select")].filter((each) => each.offsetParent);
}

// After the reader has scrolled, Tab goes on from what is in sight, and not from where the focus was left.
function onTab(event) {
  const active = document.activeElement;
  const leavesHeader = active === controlsIn(document.querySelector("header")).at(-1) && !event.shiftKey;
  const isLeftBehind = active === document.body ? scrollY > 0 : !active.closest("header") && !isInSight(active);
  const isPartlyAbove = active.index !== undefined && list.offsetOf(active) < 0;
  if (!leavesHeader && !isLeftBehind && !isPartlyAbove) return;
  const inSight = controlsIn(list.box).find((each) => list.offsetOf(each) >= 0);
  if (!inSight) return;
  event.preventDefault();
  inSight.focus();
}

const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.altKey || event.shiftKey);

document.onkeydown = (event) => {
  const { key, target } = event;
  if (key === "Tab") return onTab(event);
  const isForField = target.matches("input, select") && !(event.ctrlKey && /^(End|Home)$/.test(key));
  if (isForField || event.altKey || (event.shiftKey && key !== "/")) return;
  if (key === "End" || (key === "ArrowDown" && event.metaKey)) goToEnd();
  else if (key === "Home" || (key === "ArrowUp" && event.metaKey)) goToStart();
  else if (key === "/" && !event.ctrlKey && !event.metaKey) startSearch();
  else return;
  event.preventDefault();
};
field.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => searchFor(field.value), TYPING_MS);
};
field.onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) step(event.shiftKey ? -1 : 1);
  if (event.key !== "Escape") return;
  event.preventDefault();
  (document.querySelector("mark.current")?.closest("article") ?? list.top())?.focus({ preventScroll: true });
};
byId("next").onclick = () => step(1);
byId("previous").onclick = () => step(-1);
byId("menu").onchange = ({ target }) => filterBy(target.value, false);
byId("top").onclick = () => go({});
byId("end").onclick = () => {
  remember();
  history.pushState(null, "", addressOf(view));
  goToEnd();
};
document.querySelector("main").onclick = (event) => {
  const button = event.target.closest(".fold");
  const href = event.target.closest("a")?.getAttribute("href");
  if (button) {
    list.setFold(button, !isOpen(button));
    button.scrollIntoView({ block: "nearest" });
  }
  if (href?.startsWith("#") && isPlain(event)) {
    event.preventDefault();
    go(viewAt(href));
  } else if (button || href) {
    remember();
  }
};
// A browser does not scroll to what it takes to be in sight, such as a link under the header or in clipped text.
document.querySelector("main").addEventListener("focusin", ({ target }) => {
  if (!target.matches(":is(a, button):focus-visible")) return;
  for (const button of foldsOver(target)) list.setFold(button, true);
  if (list.offsetOf(target) < 0) list.show(target);
});

function arrive() {
  clearTimeout(typing);
  typing = typedFrom = null;
  show(viewAt(location.hash), history.state, Boolean(view || location.hash));
}
function repaint() {
  fitHeader();
  timeline.paint(list.listed);
  outline();
}
addEventListener("popstate", arrive);
addEventListener("pagehide", remember);
addEventListener("resize", () => {
  repaint();
  if (width === innerWidth) return;
  width = innerWidth;
  // The entries have new heights, as when a phone is turned.
  const named = view.id && [...list.box.children].find((element) => element.index === indexOf(view.id));
  const offset = Math.min(history.state?.offset ?? GAP, innerHeight / 2);
  if (named) list.show(named, Math.max(offset, -named.offsetHeight / 2));
});
addEventListener("scroll", () => {
  list.follow();
  outline();
  clearTimeout(scrolling);
  scrolling = setTimeout(remember, SCROLLING_MS);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);

history.scrollRestoration = "manual";
byId("name").textContent = data.name;
arrive();
