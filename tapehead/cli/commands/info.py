import click

from tapehead.cli import errors, options, output
from tapehead.format import jsontext, plural
from tapehead.query import Info, info

_STATES = {"writing": "being written", "unclosed": "not closed (its writer stopped without closing it)"}


@click.command("info")
@options.tape
@options.as_json
def command(path: str, as_json: bool) -> int:
    """Show a tape's frames, kinds, time range, sizes and state.

    It reads the index and the last segment. Only verify finds damage elsewhere.

    \b
    Example:
      tapehead info run.tape
    """
    outcome = errors.Outcome()
    facts = info(path, on_damage=outcome.report)
    if as_json:
        output.json_line(facts.to_json())
    else:
        _print(facts)
    if facts.torn:
        output.flush()
        outcome.add(errors.warn_torn(path, facts.torn))
    return outcome.status


def _print(facts: Info) -> None:
    raw, size = facts.raw_size, facts.size
    ratio = f" ({raw / size:.1f}x)" if raw > size else ""
    times = f"{output.clock(facts.time_min)} to {output.clock(facts.time_max)}"
    rows = [
        ("path", facts.path),
        ("state", _STATES.get(facts.state, facts.state)),
        ("frames", f"{facts.frames:,} in {plural(facts.segments, 'segment')}"),
        ("time", times if facts.time_min is not None else "-"),
        ("size", f"{output.size(size)} on disk, {output.size(raw)} raw{ratio}"),
        ("id", facts.id),
        ("created", f"{output.clock(facts.created)}, format version {facts.version}"),
    ]
    if facts.meta:
        rows.append(("meta", jsontext.dumps(facts.meta).decode()))
    width = len(f"{max(facts.kinds.values(), default=0):,}")
    for index, (kind, count) in enumerate(facts.kinds.items()):
        rows.append(("" if index else "kinds", f"{count:>{width},}  {kind}"))
    for name, value in rows:
        output.line(f"{name:<9}{output.escape(value)}")
