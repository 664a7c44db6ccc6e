// Builds an entry's elements. Text from the tape only ever becomes text nodes.

const TITLES = {
  thinking: "thinking", system: "system prompt", tools: "tools", compaction: "compaction", restart: "new run",
  rewind: "rewind", replace: "replacement", aborted: "aborted", repair: "repair", damage: "damage",
  lost: "lost frame", torn: "torn tail", result: "result without its call", state: "state of an earlier call",
};
const TARGETS = { compaction: "keeps from", rewind: "back to", replace: "of" };
const NO_RESULT = {
  requested: "Not run yet.",
  deferred: "Waiting for a person.",
  dispatched: "Started, with no result yet.",
  not_run: "It never ran.",
  unknown: "No result. It may have run.",
  returned: "Its result is in a frame that this page leaves out.",
};
const MARKS_MAX = 200;

const failed = (entry) => Boolean(entry.error || entry.result?.error);
const unanswered = (entry) => entry.type === "call" && entry.state !== "returned";

function toneOf(entry) {
  if (failed(entry) || entry.type === "damage" || entry.type === "lost") return "bad";
  if (unanswered(entry) || entry.type === "repair" || entry.type === "torn") return "warn";
  if (["call", "result", "state", "frame"].includes(entry.type)) return "tool";
  if (["message", "thinking"].includes(entry.type)) return entry.name === "assistant" ? "assistant" : "user";
  return "event";
}

function textsOf(entry) {
  const own = [TITLES[entry.type], entry.name, entry.text, entry.call_id, entry.result?.text];
  return [...own, ...(entry.arguments ?? []).flat()].filter(Boolean);
}

function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  for (const child of children) if (child) element.append(child);
  return element;
}

function clock(time) {
  const date = new Date(time * 1000);
  if (isNaN(date)) return time === undefined ? "" : `${time} s`;
  const two = (number) => String(number).padStart(2, "0");
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
  return `${day} ${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}

function frameLink(seq) {
  const link = make("a", "", `#${seq}`);
  link.href = `#${seq}`;
  return link;
}

function marked(text, pattern) {
  const parts = [];
  let done = 0;
  for (const found of pattern ? text.matchAll(new RegExp(pattern, "giu")) : []) {
    parts.push(text.slice(done, found.index), make("mark", "", found[0]));
    done = found.index + found[0].length;
    if (parts.length >= 2 * MARKS_MAX) break;
  }
  return [...parts, text.slice(done)];
}

// A long text shows its start, or the lines around the first match, until it is asked for.
function excerpt(text, pattern, lines) {
  const size = lines * 100;
  if (text.length <= size && text.split("\n").length <= lines + 2) return text;
  const match = pattern ? Math.max(text.search(pattern), 0) : 0;
  const start = Math.max(text.lastIndexOf("\n", text.lastIndexOf("\n", match) - 1) + 1, match - 200);
  const part = text.slice(start, start + size).split("\n", lines).join("\n");
  return (start ? "… " : "") + part + (start + part.length < text.length ? " …" : "");
}

function textBlock(text, pattern, lines) {
  if (!text) return null;
  const short = excerpt(text, pattern, lines);
  const block = make("div", "text", ...marked(short, pattern));
  if (short === text) return block;
  const offer = `Show all ${text.length.toLocaleString("en")} characters`;
  const button = make("button", "", offer);
  button.onclick = () => {
    const opening = button.textContent === offer;
    block.replaceChildren(...marked(opening ? text : short, pattern));
    button.textContent = opening ? "Show less" : offer;
    if (!opening) button.scrollIntoView({ block: "nearest" });
  };
  return make("div", "", block, button);
}

function head(entry, title, pattern, ...details) {
  const when = make("span", "when", `${clock(entry.time)} `, frameLink(entry.seq));
  const rewound = entry.rewound && make("span", "state", "rewound");
  return make("div", "head", make("b", "", ...marked(title, pattern)), ...details, rewound, when);
}

function callSections(entry, pattern) {
  const state = make("span", "state", failed(entry) ? "failed" : entry.state.replace("_", " "));
  const id = make("span", "id", ...marked(entry.call_id ?? "", pattern));
  id.title = entry.call_id ?? "";
  const asked = make("section", "asked", head(entry, entry.name ?? "call", pattern, state, id));
  for (const [name, value] of entry.arguments ?? []) {
    const classes = value.length > 60 || value.includes("\n") ? "argument long" : "argument";
    const label = name && make("i", "", ...marked(name, pattern));
    asked.append(make("div", classes, label, textBlock(value || '""', pattern, 10)));
  }
  const steps = (entry.steps ?? []).map(([seq, step]) => make("span", "step", `${step.replace("_", " ")} at #${seq}`));
  const result = entry.result;
  if (!result) {
    const absent = make("div", "absent", NO_RESULT[entry.state]);
    return [asked, make("section", "answer", make("div", "head", ...steps), absent)];
  }
  const took = result.time - entry.time >= 0.001 && make("span", "", `after ${duration(result.time - entry.time)}`);
  const title = head(result, result.error ? "error" : "result", null, took, ...steps);
  const text = textBlock(result.text, pattern, 12) ?? make("div", "absent", "No text.");
  return [asked, make("section", "answer", title, text)];
}

function entryElement(entry, pattern) {
  const article = make("article", `${entry.type} ${toneOf(entry)}${entry.rewound ? " rewound" : ""}`);
  article.dataset.seq = entry.seq;
  if (entry.type === "call") {
    article.append(...callSections(entry, pattern));
    return article;
  }
  const hasTarget = entry.type in TARGETS && entry.target !== undefined;
  const target = hasTarget && make("span", "", `${TARGETS[entry.type]} `, frameLink(entry.target));
  const id = entry.call_id && make("span", "id", ...marked(entry.call_id, pattern));
  const lines = entry.type === "message" ? 30 : 6;
  article.append(head(entry, TITLES[entry.type] ?? entry.name ?? "", pattern, target, id));
  article.append(textBlock(entry.text, pattern, lines) ?? "");
  return article;
}
