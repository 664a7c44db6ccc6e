// Builds the index of a folder's pages: the newest session first, and subagents under the one that started them.

function rowElement(row, isSubagent) {
  const { span, ending } = row;
  const facts = [
    span && `${clock(span.start).slice(0, -3)}, ${duration(span.end - span.start)}`,
    row.format || (!row.problem && plural(row.frames ?? 0, "frame")),
    !isSubagent && row.folder?.split("/").findLast(Boolean),
    row.files && `${plural(row.files, "file")} changed`,
    row.tokens && `${roughly(row.tokens)} tokens`,
  ];
  const flags = [
    row.problem && ["bad", `Not shown: ${row.problem}`],
    ending && ending.tone !== "good" && [ending.tone, `Ended ${ending.text[0].toLowerCase()}${ending.text.slice(1)}`],
    row.failures && ["bad", plural(row.failures, "failure")],
    row.has_losses && ["bad", "Torn or damaged"],
  ];
  const words = make(
    "span", "words",
    make("b", "one-line", isSubagent && make("span", "tag", "subagent"), row.title || row.name),
    make("span", "facts", facts.filter(Boolean).join(" · ")),
    make("span", "flags", flags.filter(Boolean).map(([tone, text]) => make("span", `tone-${tone}`, text))),
  );
  const name = make("span", "number", row.title && row.name);
  return data.index ? make("div", "item", words) : link(row.page, "item", words, name);
}

function indexElement(rows) {
  const children = Map.groupBy(rows, (row) => row.parent);
  const placed = new Set();
  const family = (row, isSubagent) => {
    if (placed.has(row)) return null;
    placed.add(row);
    const below = (children.get(row.page) ?? []).sort((a, b) => (a.span?.start ?? 0) - (b.span?.start ?? 0));
    const subagents = below.length && make("ul", "", below.map((each) => family(each, true)));
    return make("li", "", rowElement(row, isSubagent), subagents);
  };
  const endOf = (row) => row.span?.end ?? 0;
  const newest = rows.toSorted((a, b) => Boolean(a.parent) - Boolean(b.parent) || endOf(b) - endOf(a));
  return make("ul", "sessions", newest.map((row) => family(row, false)));
}

const under = data.index
  ? make("nav", "ups", link(data.index, "", "All sessions"))
  : make("p", "facts", `${plural(data.rows.length, "tape")}, newest first. Times are local.`);
byId("index").append(make("h1", "", document.title), under, indexElement(data.rows));
