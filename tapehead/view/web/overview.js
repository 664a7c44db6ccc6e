// Builds the overview, with which the page opens. Each of its answers links to its place.

const LIST_ROWS = 5;

function card(name, title, ...children) {
  return make("section", `card ${name}`, make("h2", "", title), ...children);
}

function shortList(items, noun, rows = LIST_ROWS) {
  return foldRows(items, (n) => n < rows, (run) => run, (start, stop) => plural(stop - start, `more ${noun}`));
}

const none = (words) => make("p", "absent", words);
const figure = (value, words) => make("span", "", make("b", "", value), words);
const row = (href, ...children) => link(href, "item", ...children);
const rowTo = (id, ...children) => row(`#${id}`, make("span", "words", ...children), make("span", "number", `#${id}`));

function lead(entry) {
  const part = entry.parts?.find((each) => each.type === "markdown" || each.type === "text");
  const start = part && textsOfPart(part)[1].slice(0, 600).replace(/\n\s*/g, "\n").trim();
  return make("span", "lead", start ?? "[An image]");
}

function askedCard({ requests }, entryAt) {
  const [first, ...later] = requests.map(entryAt);
  if (!first) return card("asked-for", "Asked", none("There is no request from a user."));
  const rows = later.map((entry) => rowTo(entry.id, make("span", "one-line", entry.brief ?? "[An image]")));
  return card("asked-for", "Asked", rowTo(first.id, lead(first)), shortList(rows, "request", 2));
}

function endedCard({ ending, answer }, entryAt) {
  if (!ending) return card("ended", "Ended", none("There are no turns."));
  const last = entryAt(ending.id);
  const how = make("b", `tone-${ending.tone}`, ending.text);
  if (ending.id === answer) return card("ended", "Ended", rowTo(last.id, how, lead(last)));
  const what = make("span", "one-line", [last.type === "call" && last.name, last.brief].filter(Boolean).join(" "));
  const said = answer && rowTo(answer, make("b", "", "Last answer"), lead(entryAt(answer)));
  return card("ended", "Ended", rowTo(last.id, how, what), said);
}

function filesCard({ files }) {
  const rows = files.map((file) => {
    const edits = make("span", "number", plural(file.edits, "edit"));
    return row(addressOf({ file: file.path }), make("span", "words path", file.path), lineCounts(file), edits);
  });
  if (!rows.length) return card("files", "Files changed", none("No call changed a file."));
  const title = link(addressOf({ show: "edits" }), "", `${plural(rows.length, "file")} changed`);
  return card("files", title, shortList(rows, "file", 8));
}

function failuresCard({ failures }, entryAt) {
  const rows = failures.map(entryAt).map((entry) => {
    const what = make("span", "one-line", make("b", "", titleOf(entry)), " ", entry.brief);
    const why = entry.result?.why || entry.why || (entry.type === "call" && stateOf(entry));
    return rowTo(entry.id, what, why && make("span", "one-line why", why));
  });
  const title = rows.length ? link(addressOf({ show: "failures" }), "", plural(rows.length, "failure")) : "Failures";
  return card("failures", title, rows.length ? shortList(rows, "failure", 3) : none("Nothing failed."));
}

function tokensCard({ tokens }) {
  if (!tokens) return card("tokens", "Tokens", none("The tape does not record them."));
  const counts = Object.entries(tokens.counts).filter(([, count]) => count);
  const figures = counts.map(([name, count]) => figure(number(count), name.replace("_", " ")));
  const largest = `The longest of ${plural(tokens.responses, "response")} has ${plural(tokens.largest, "token")}`;
  const longest = rowTo(tokens.largest_id, largest);
  return card("tokens", "Tokens", make("div", "figures", figures), longest);
}

function timeCard({ span }) {
  if (!span) return card("time", "Time", none("The tape does not record it."));
  const figures = [[span.end - span.start, "in all"]];
  if (span.paused) figures.push([span.end - span.start - span.paused, "without long pauses"]);
  return card(
    "time", "Time",
    make("div", "figures", figures.map(([seconds, words]) => figure(duration(seconds), words))),
    rowTo(span.first, `From ${clock(span.start)}`),
    rowTo(span.last, `To ${clock(span.end)}`),
    span.longest_gap >= 10 && rowTo(span.after_gap, `The longest wait was ${duration(span.longest_gap)}`),
  );
}

function lossesCard() {
  const losses = data.entries.filter((entry) => isLoss(entry) || ["torn", "repair"].includes(entry.type));
  const rows = losses.map((entry) => rowTo(entry.id, entry.lost ? `${entry.name}: ${entry.lost}` : entry.brief));
  if (!rows.length && !data.voids) return null;
  return card("losses", "Losses and repairs", shortList(rows, "place"), data.voids && make("p", "", data.voids));
}

function subagentsCard() {
  const subagents = data.relatives?.subagents ?? [];
  const rows = subagents.map(([page, title]) => row(page, make("span", "words one-line", title)));
  return rows.length > 0 && card("subagents", plural(rows.length, "subagent"), shortList(rows, "subagent"));
}

// `entryAt` gives the entry that has an id.
function overviewElement(entryAt) {
  const { overview, relatives } = data;
  const part = data.stop - data.start < data.frames ? `frames ${data.start} to ${data.stop - 1} of ` : "";
  const runs = data.entries.filter((entry, index) => entry.type === "restart" || !index).length;
  const facts = [
    data.format, ...(overview.tokens?.models ?? []), data.folder, data.branch, runs > 1 && plural(runs, "run"),
    `${part}${plural(data.frames, "frame")}, ${data.state}`,
  ];
  const ups = [
    relatives && link(relatives.index, "", "All sessions"),
    relatives?.parent && link(relatives.parent, "", "The session that started this subagent"),
  ];
  const cards = data.format ? [askedCard, endedCard, filesCard, failuresCard, tokensCard, timeCard] : [timeCard];
  const element = make(
    "section", "overview",
    relatives && make("nav", "ups", ups),
    make("h1", "", data.title || data.name),
    make("p", "facts", facts.filter(Boolean).join(" · ")),
    make("div", "cards", lossesCard(), cards.map((build) => build(overview, entryAt)), subagentsCard()),
  );
  element.ariaLabel = "Overview";
  element.dataset.id = "";
  return element;
}
