// Builds an entry's element. Its elements of the class "text" hold the texts of `textsOf`, in that order.

const TITLES = {
  thinking: "thinking", system: "system prompt", notice: "notice", tools: "tools", file: "file",
  shell: "user's command", search: "web search", error: "provider error", aborted: "aborted turn",
  compaction: "compaction", restart: "new run", rewind: "rewind", replace: "replacement",
  rewritten: "the transcript was rewritten", repair: "repair", damage: "damaged frames", lost: "lost frames",
  torn: "torn tail", result: "result without its call", state: "state of an earlier call",
};
const TARGETS = { compaction: "keeps from", rewind: "back to", replace: "of", rewritten: "after" };
const FOLDED = new Set(["system", "notice", "tools", "file"]);
const NO_RESULT = {
  requested: "Not run yet.",
  deferred: "Waiting for a person.",
  dispatched: "Started, with no result yet.",
  not_run: "It never ran.",
  unknown: "No result. It may have run.",
  returned: "Its result is in a frame that this page leaves out.",
};

const FIRST_DAY = clock(data.overview.span?.start).replace(/ .*/, " "); // only other days are named

const isUnanswered = (entry) => entry.type === "call" && entry.state !== "returned";
const isEdit = (entry) => Boolean(entry.files || entry.parts?.some((part) => part.type === "diff"));
const isLoss = (entry) => ["damage", "lost"].includes(entry.type) || Boolean(entry.lost);

function titleOf(entry) {
  if (entry.type === "file") return `file ${entry.name}`;
  if (entry.type === "notice" && entry.name === "developer") return "instructions";
  return TITLES[entry.type] ?? entry.name ?? entry.type;
}

function toneOf(entry) {
  if (entry.failed || isLoss(entry)) return "bad";
  if (isUnanswered(entry) || entry.result?.ending || ["repair", "torn", "aborted"].includes(entry.type)) return "warn";
  if (isEdit(entry)) return "edit";
  if (["call", "result", "state", "frame", "search"].includes(entry.type)) return "tool";
  if (["message", "shell"].includes(entry.type)) return entry.name === "assistant" ? "assistant" : "user";
  return entry.type === "thinking" || FOLDED.has(entry.type) ? "dim" : "event";
}

function textsOf(entry) {
  const parts = [...(entry.parts ?? []), ...(entry.result?.parts ?? [])];
  return [titleOf(entry), entry.call_id, ...parts.flatMap(textsOfPart), entry.lost].filter(Boolean);
}

const tag = (words, classes = "") => make("span", `tag ${classes}`, words);

function head(entry, title, ...details) {
  const when = clock(entry.time);
  const time = make("time", "", when.startsWith(FIRST_DAY) ? when.slice(FIRST_DAY.length) : when);
  time.title = when;
  const place = link(`#${entry.id}`, "place", `#${entry.id}`);
  const tags = [entry.subagent && tag("subagent"), entry.taken_back && tag("taken back")];
  return make("div", "head", title, ...details, tags, make("span", "when", time, place));
}

function partElements(entry, how) {
  return (entry.parts ?? []).map((part) => partElement(part, how));
}

function stateOf(call) {
  if (call.lost) return "lost";
  if (call.result?.ending) return call.result.ending;
  return call.failed ? "failed" : call.state.replace("_", " ");
}

// The end of an error most often says what went wrong.
const rowsOfResult = ({ failed }) => (failed ? { failed, head: 4, tail: 12 } : { head: 5, tail: 2, prose: 6 });

function callSections(call, title, id, how) {
  const state = stateOf(call);
  const asked = make(
    "section", "asked",
    head(call, title, tag(state, `state ${state === "returned" ? "quiet" : ""}`), id),
    (call.links ?? []).map(([href, words]) => link(href, "subagent", `Subagent: ${words}`)),
    partElements(call, { ...how, head: 8, tail: 0, prose: 12 }),
  );
  const steps = (call.steps ?? []).map(([seq, step]) => make("span", "step", `${step.replace("_", " ")} at #${seq}`));
  const result = call.result;
  if (!result) {
    const absent = searchable("div", "absent", call.lost) ?? make("div", "absent", NO_RESULT[call.state]);
    return [asked, make("section", "answer", make("div", "head", steps), absent)];
  }
  const details = [
    result.status ? make("span", "", `exit status ${result.status}`) : null,
    result.time - call.time >= 0.05 && make("span", "", `after ${duration(result.time - call.time)}`),
  ];
  const word = make("b", "", result.failed ? "error" : "result");
  const rows = call.files && !result.failed ? { head: 1, tail: 0 } : rowsOfResult(result); // the diff has said it
  const parts = result.parts ? partElements(result, { ...how, ...rows }) : make("div", "absent", "No text.");
  const when = { id: result.id, time: result.time };
  return [asked, make("section", "answer", head(when, word, details, steps), parts)];
}

// `how` has the search's pattern, and `diff`, which gives the number of rows to show of a file's diff.
function entryElement(entry, how) {
  const article = make("article", `${entry.type} tone-${toneOf(entry)}`);
  if (entry.taken_back) article.classList.add("taken-back");
  if (entry.subagent) article.classList.add("of-subagent");
  article.dataset.id = entry.id;
  const title = searchable("b", "", titleOf(entry));
  const id = searchable("span", "id", entry.call_id);
  if (entry.type === "call") {
    article.append(...callSections(entry, title, id, how));
  } else if (FOLDED.has(entry.type)) {
    const content = make("div", "", partElements(entry, { ...how, head: Infinity, tail: 0 }));
    article.append(head(entry, fold(content, null, title, make("span", "preview", entry.brief))), content);
  } else {
    const hasTarget = entry.type in TARGETS && entry.target !== undefined;
    const target = hasTarget && link(`#${entry.target}`, "place", `${TARGETS[entry.type]} #${entry.target}`);
    const rows = entry.type === "message" ? { head: 30, tail: 6 } : { ...rowsOfResult(entry), prose: 6 };
    article.append(head(entry, title, target, id), ...partElements(entry, { ...how, ...rows }));
  }
  return article;
}
