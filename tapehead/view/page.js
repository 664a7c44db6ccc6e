// The page's state: which entries are listed, and which of those are in the document.

const WINDOW_SIZE = 1000;
const FILTERS = [
  ["user message", "user", (entry) => entry.type === "message" && entry.name === "user"],
  ["call", "", (entry) => entry.type === "call"],
  ["failure", "bad", failed],
  ["unanswered call", "warn", unanswered],
  ["compaction", "event", (entry) => entry.type === "compaction"],
  ["repair", "warn", (entry) => entry.type === "repair"],
  ["damaged place", "bad", (entry) => entry.type === "damage" || entry.type === "lost"],
  ["torn tail", "warn", (entry) => entry.type === "torn"],
];

const byId = (id) => document.getElementById(id);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const tape = JSON.parse(byId("tape").textContent);
const entries = tape.entries;
const timeline = new Timeline(byId("timeline"), entries, reveal);

let filter = null;
let pattern = null;
let listed = []; // indexes into `entries`
let first = 0; // the place in `listed` of the first entry in the document
let current = -1; // the place in `listed` that was last gone to

function relist() {
  const query = byId("search").value;
  pattern = query ? new RegExp(query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu") : null;
  const matches = (entry) => !pattern || textsOf(entry).some((text) => pattern.test(text));
  listed = [...entries.keys()].filter((index) => (!filter || filter(entries[index])) && matches(entries[index]));
  current = -1;
  for (const button of byId("filters").children) button.setAttribute("aria-pressed", button.test === filter);
  timeline.paint(listed);
  fill(0);
  scrollTo(0, 0);
  tell();
}

function fill(start) {
  first = Math.max(0, Math.min(start, listed.length - WINDOW_SIZE));
  const indexes = listed.slice(first, first + WINDOW_SIZE);
  byId("entries").replaceChildren(...indexes.map((index) => entryElement(entries[index], pattern)));
  for (const [id, count] of [["earlier", first], ["later", listed.length - first - indexes.length]]) {
    byId(id).hidden = !count;
    byId(id).textContent = `${count.toLocaleString("en")} ${id}`;
  }
}

function goTo(place) {
  if (place < first || place >= first + WINDOW_SIZE) fill(place - WINDOW_SIZE / 2);
  current = place;
  document.querySelector(".current")?.classList.remove("current");
  const element = byId("entries").children[place - first];
  element.classList.add("current");
  scrollBy(0, element.getBoundingClientRect().top - covered() - 12);
  tell();
}

// Goes to an entry, among its neighbours if the search or the filter hides it.
function reveal(index) {
  if (!listed.includes(index)) clear();
  goTo(listed.indexOf(index));
}

function clear() {
  filter = null;
  byId("search").value = "";
  relist();
}

function goToFrame(hash) {
  if (!/^#\d+$/.test(hash) || !entries.length) return;
  const seq = Number(hash.slice(1));
  const holds = (entry) => entry.seq === seq || entry.result?.seq === seq;
  const index = [holds, (entry) => entry.seq > seq].map((test) => entries.findIndex(test)).find((at) => at >= 0);
  if (filter || pattern) clear();
  goTo(index ?? entries.length - 1);
}

// How much of the window's top the header hides.
function covered() {
  const header = document.querySelector("header");
  return getComputedStyle(header).position === "sticky" ? header.offsetHeight : 0;
}

function tell() {
  const position = current < 0 ? "" : `${current + 1} of `;
  byId("count").textContent = filter || pattern ? `${position}${listed.length.toLocaleString("en")} found` : "";
  const elements = byId("entries").children;
  const indexAt = (y) => {
    let [low, high] = [0, elements.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (elements[middle].getBoundingClientRect().bottom < y) low = middle + 1;
      else high = middle;
    }
    return listed[first + low];
  };
  timeline.outline(indexAt(covered()), indexAt(innerHeight));
}

function describe() {
  const part = tape.stop - tape.start < tape.frames ? `frames ${tape.start} to ${tape.stop - 1} of ` : "";
  byId("facts").textContent = `${part}${plural(tape.frames, "frame")}, ${tape.state}`;
  const times = entries.flatMap((entry) => [entry.time ?? [], entry.result?.time ?? []].flat());
  if (times.length) {
    const [from, to] = [Math.min, Math.max].map((pick) => times.reduce((a, b) => pick(a, b)));
    byId("span").textContent = `${clock(from)} to ${clock(to)} (${duration(to - from)})`;
  }
  const notes = [
    entries.length ? "" : "There are no frames to show.",
    tape.left_out ? `Left out: ${plural(tape.left_out, "frame")} with no message, which --raw shows.` : "",
    tape.voids,
    `Tape ${tape.id}. Times are local.`,
  ];
  byId("footer").textContent = notes.join(" ");
}

function addFilters() {
  for (const [noun, tone, test] of FILTERS) {
    const count = entries.filter(test).length;
    if (!count) continue;
    const button = make("button", tone, plural(count, noun));
    button.test = test;
    button.onclick = () => {
      filter = filter === test ? null : test;
      relist();
    };
    byId("filters").append(button);
  }
}

let typing = null;
function search() {
  clearTimeout(typing);
  typing = null;
  relist();
}
byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 150);
};
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  if (typing) search();
  if (listed.length) goTo((event.shiftKey ? Math.max(current, 0) + listed.length - 1 : current + 1) % listed.length);
};
byId("earlier").onclick = () => goTo(first - 1);
byId("later").onclick = () => goTo(first + WINDOW_SIZE);
byId("entries").addEventListener("click", ({ target }) => {
  if (target.hash === location.hash) goToFrame(target.hash); // the address does not change, so no event follows
});
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
};
const repaint = () => {
  timeline.paint(listed);
  tell();
};
addEventListener("hashchange", () => goToFrame(location.hash));
addEventListener("scroll", tell, { passive: true });
addEventListener("resize", repaint);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);

describe();
addFilters();
relist();
goToFrame(location.hash);
