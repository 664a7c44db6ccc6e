"""The engine's reports in words."""

import shlex

from tapehead import Damage, Report, TapeResult
from tapehead.cli import errors, output
from tapehead.format import name_frames, name_voided, plural

STATUS = {"intact": errors.FINE, "torn": errors.TORN, "damaged": errors.DAMAGED}
_RESULT_STATUS = {"diverged": errors.ERROR, "locked": errors.ERROR, "damaged": errors.DAMAGED}
_DAMAGE_SHOWN = 5


def show_result(result: TapeResult, as_json: bool, verb: str, unchanged: str = "unchanged") -> int:
    """Print what was done to one tape, and return its exit status.

    `verb` says what became of the bytes: "saved". `unchanged` is the word for a tape to which nothing was done.
    """
    if as_json:
        output.json_line(result.to_json())
    else:
        amount = f", {output.size(result.bytes)} {verb}" if result.bytes else ""
        problem = f": {result.problem}" if result.problem else ""
        status = unchanged if result.status == "unchanged" else result.status
        output.line(output.escape(f"{result.path}: {status}{amount}{problem}"))
    return _RESULT_STATUS.get(result.status, errors.FINE)


def _damage_text(damage: Damage) -> str:
    return f"damage at byte {damage.offset}, {name_frames(damage.lost) if damage.lost else 'no frames'} lost"


def hidden_text(voided: int, other_tapes: list[int]) -> str:
    """What the file holds that no replay gives, or "" if there is nothing."""
    frames, others = name_voided(voided, []), name_voided(0, other_tapes)
    return "; ".join(filter(None, [frames and f"{frames} in voids", others]))


def report_line(path: str, report: Report) -> str:
    state = "being written" if report.writing else "closed" if report.closed else "not closed"
    facts = [report.status, plural(report.frames, "frame"), state]
    if report.repairs:
        facts.append(plural(report.repairs, "repair"))
    parts = [", ".join(facts), *map(_damage_text, report.damage[:_DAMAGE_SHOWN])]
    if len(report.damage) > _DAMAGE_SHOWN:
        parts.append(f"damage in {plural(len(report.damage) - _DAMAGE_SHOWN, 'more place')}")
    if report.torn and report.status != "intact":
        parts.append(errors.describe_torn(report.torn))
    hidden = hidden_text(report.voided, report.other_tapes)
    line = f"{path}: {'; '.join([*parts, hidden] if hidden else parts)}"
    heal, salvage = (f"tapehead {command} {shlex.quote(path)}" for command in ("heal", "salvage"))
    if report.healable:
        line += f'. Run "{heal}" to restore it from parity, or "{salvage} NEW.tape" to copy the rest.'
    elif hidden or (report.torn and report.torn.frames):
        line += f". {errors.salvage_hint(path)}"
    elif report.damage:
        line += f'. Run "{heal} --from COPY" if you have a copy, or "{salvage} NEW.tape" to copy the rest.'
    elif report.status == "torn":
        line += f". {errors.recover_hint(path)}"
    return output.escape(line)
