"""What Codex's calls did. It never flags a result as an error, and tells that in the text or in events beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tapehead import Reader
from tapehead.format import jsontext
from tapehead.messages import Effect, Json, clean
from tapehead.transcripts import parts
from tapehead.transcripts.formats.base import EXIT_STATUS, Action, Format, Outcome
from tapehead.transcripts.records import as_dict, as_text, records

SCRIPT_TOOL = "exec"  # it runs JavaScript, which calls the other tools

_GENERAL = Format()
_PREAMBLE = re.compile(r"^(?:Chunk ID|Wall time): .*\n(?:.*\n){0,4}?Output:\n?", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_FAILED = re.compile(r"apply_patch verification failed|patch rejected|Script failed|\w+ failed(?: for `|: )")
_FAILED_STATES = ("failed", "declined")
_SCRIPT_RESULT = re.compile(r'\{"chunk_id":[^\n]*')
_STRING = re.compile(r"""(cmd["']?\s*:\s*)?(?:"((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)'|`((?:[^`\\]|\\.)*+)`)""")
_DISTANCE_MAX = 64  # frames between a call and its output


def outcome(text: str, error: bool) -> Outcome:
    if text.startswith("aborted by user"):
        return Outcome(text, interrupted=True)
    if text.startswith('{"output"'):
        wrapped = next(iter(records(text.encode(), whole=True)), {})
        if isinstance(status := as_dict(wrapped.get("metadata")).get("exit_code"), int):
            return Outcome(clean(as_text(wrapped.get("output"))), error or status != 0, status)
    if preamble := _PREAMBLE.search(text, 0, 20_000):
        told, running = (pattern.search(text, 0, preamble.end()) for pattern in (EXIT_STATUS, _RUNNING))
        if told or running:
            status = int(told[1]) if told else None
            return Outcome(text[preamble.end() :], error or bool(status), status, running[1] if running else None)
    return _GENERAL.outcome("", text, error or bool(_FAILED.match(text)))


def script_actions(script: str) -> Iterator[Action]:
    """The commands and patches that a script spells out."""
    for found in _STRING.finditer(script):
        text = found[2] or found[3] or found[4] or ""
        try:
            text = jsontext.loads(f'"{text}"'.encode())
        except ValueError:
            text = text.replace("\\n", "\n")
        action = _GENERAL.action("", {"cmd": text} if found[1] else text)
        if action.command or action.files:
            yield action


def ending(call_id: str, text: str, tape: Reader, seq: int) -> tuple[bool, list[Effect]]:
    """Whether the call whose output is at frame `seq` failed, and each thing that it did if it is a script."""
    told = outcome(text, False)
    if told.status is not None or told.process or told.interrupted:
        return told.failed, []
    failed, script, effects, since_output = told.failed, "", list[Effect](), True
    for payload in _before(tape, seq):
        kind, item = as_text(payload.get("type")), as_dict(payload.get("item"))
        if kind.endswith("_call") and payload.get("call_id") == call_id:
            script = as_text(payload.get("input")) if payload.get("name") == SCRIPT_TOOL else ""
            break
        if kind.endswith("_output"):
            since_output = False
        elif call_id in (payload.get("call_id"), item.get("id")):
            failed |= _has_failed(item or payload)
        elif since_output and kind == "item_completed" and (effect := _effect(item)):
            effects.insert(0, effect)
    if not script and not text.startswith("Script "):
        return failed, []
    effects = effects or _spelled_effects(script, text, failed)
    return failed or any(effect.failed for effect in effects), effects


def _before(tape: Reader, seq: int) -> Iterator[Json]:
    for frame in tape.replay(
        max(0, seq - _DISTANCE_MAX), seq, reverse=True, internal=True, on_damage=parts.skip_damage
    ):
        line = parts.line_of(tape, frame, parts.skip_damage)
        for record in reversed(records(line.data)) if line else ():
            yield as_dict(record.get("payload")) or record


def _has_failed(event: Json) -> bool:
    return event.get("status") in _FAILED_STATES or event.get("success") is False or bool(event.get("exit_code"))


def _effect(item: Json) -> Effect | None:
    output = clean(as_text(item.get("aggregated_output") or item.get("stderr")))
    if item.get("type") == "FileChange":
        changes = as_dict(item.get("changes"))
        moved = filter(None, (as_text(as_dict(change).get("move_path")) for change in changes.values()))
        return Effect("", clean([*changes, *moved]), output, _has_failed(item))
    if item.get("type") == "CommandExecution":
        status = item["exit_code"] if type(item.get("exit_code")) is int else None
        return Effect(
            _GENERAL.action("", {"command": item.get("command")}).command, [], output, _has_failed(item), status
        )
    return None


def _spelled_effects(script: str, text: str, failed: bool) -> list[Effect]:
    """For releases that write no events. A script prints its commands' results in the order of the commands."""
    results = (result for line in _SCRIPT_RESULT.findall(text) for result in records(clean(line).encode()))
    effects = []
    for action in script_actions(script):
        effect = Effect(action.command, action.files, clean(text) if failed else "", failed)
        with suppress(StopIteration):
            if action.command and type(status := (result := next(results)).get("exit_code")) is int:
                effect.output, effect.failed, effect.status = clean(as_text(result.get("output"))), status != 0, status
        effects.append(effect)
    return effects
