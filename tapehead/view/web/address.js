// The address says what the page shows, as in "#412.1&show=failures&q=timeout&match=3".
// `id` is the entry at which the reader is, `show` a filter, `file` a changed file, and `q` a search.

const FIELDS = ["show", "file", "q", "match"];

function addressOf(view) {
  const fields = FIELDS.filter((name) => view[name]);
  const pairs = fields.map((name) => `${name}=${encodeURIComponent(String(view[name]).toWellFormed())}`);
  return `#${[view.id, ...pairs].filter(Boolean).join("&")}`;
}

function viewAt(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const view = Object.fromEntries(FIELDS.map((name) => [name, fields.get(name) ?? ""]));
  view.match = Math.max(parseInt(view.match) || 0, 0);
  view.id = hash.match(/^#(\d+(?:\.\d+)?)(?:&|$)/)?.[1] ?? "";
  if (fields.has("subagent")) { // its page links back to the call that started it
    view.id = data.entries.find((entry) => entry.links?.some(([page]) => page === fields.get("subagent")))?.id ?? "";
  }
  return view;
}

const indexes = new Map([["", OVERVIEW]]);
data.entries.forEach((entry, index) => {
  for (const [seq] of entry.steps ?? []) if (!indexes.has(String(seq))) indexes.set(String(seq), index);
  for (const each of [entry, entry.result]) if (each) indexes.set(each.id, index);
});

// A frame that shows nothing leads to the next entry, and a lost one to the note that names it.
function indexOf(id) {
  const seq = parseInt(id);
  const known = indexes.get(id) ?? indexes.get(String(seq));
  if (known !== undefined) return known;
  const next = data.entries.findIndex((entry) => entry.seq > seq);
  const before = (next < 0 ? data.entries.length : next) - 1;
  return next < 0 || ["damage", "lost"].includes(data.entries[before]?.type) ? before : next;
}

const idOf = (index) => data.entries[index]?.id ?? "";
