from collections import Counter
from typing import Any

import click

import tapehead
from tapehead.cli import ends, errors, options, output
from tapehead.format import jsontext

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
    with tapehead.open(path) as tape:
        facts = ends.facts(path, tape) | _totals(tape, outcome)
        facts |= {"version": tape.label.version, "meta": tape.label.meta}
        if outcome.status == errors.DAMAGED:
            facts["state"] = "damaged"
        if as_json:
            output.json_line(facts)
        else:
            _print(facts)
        output.flush()
        outcome.add(errors.report_torn(tape))
    return outcome.status


def _totals(tape: tapehead.Reader, outcome: errors.Outcome) -> dict[str, Any]:
    kinds: Counter[str] = Counter()
    times: list[float] = []
    raw = segments = 0
    for segment in tape.segments():
        segments += 1
        if segment.kinds is not None:
            kinds.update(segment.kinds)
            raw += segment.raw or 0
            times += (time for time in (segment.time_min, segment.time_max) if time is not None)
        else:
            for frame in tape.replay(segment.first, segment.stop, internal=True, on_damage=outcome.report):
                kinds[frame.kind] += 1
                raw += len(frame.data)
                times = [min([frame.time, *times]), max([frame.time, *times])]
    return {
        "kinds": dict(kinds.most_common()),
        "time_min": min(times, default=None),
        "time_max": max(times, default=None),
        "raw_size": raw,
        "segments": segments,
    }


def _print(facts: dict[str, Any]) -> None:
    raw, size = facts["raw_size"], facts["size"]
    ratio = f" ({raw / size:.1f}x)" if raw > size else ""
    times = f"{output.clock(facts['time_min'])} to {output.clock(facts['time_max'])}"
    rows = [
        ("path", facts["path"]),
        ("state", _STATES.get(facts["state"], facts["state"])),
        ("frames", f"{facts['frames']:,} in {output.plural(facts['segments'], 'segment')}"),
        ("time", times if facts["time_min"] is not None else "-"),
        ("size", f"{output.size(size)} on disk, {output.size(raw)} raw{ratio}"),
        ("id", facts["id"]),
        ("created", f"{output.clock(facts['created'])}, format version {facts['version']}"),
    ]
    if facts["meta"]:
        rows.append(("meta", jsontext.dumps(facts["meta"]).decode()))
    width = len(f"{max(facts['kinds'].values(), default=0):,}")
    for index, (kind, count) in enumerate(facts["kinds"].items()):
        rows.append(("" if index else "kinds", f"{count:>{width},}  {kind}"))
    for name, value in rows:
        output.line(f"{name:<9}{output.escape(value)}")
