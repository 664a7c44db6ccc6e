"""Answers a reviewer's first questions from a page's entries. Each answer names the entry that it comes from."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec

from tapehead.session import Response
from tapehead.view.entries import Entry, brief

_PAUSE_SECONDS_MIN = 300
_TURNS = ("message", "call", "result", "search", "error", "aborted")
_COUNTS = ("input", "output", "cache_read", "cache_write")


class Ending(msgspec.Struct):
    id: str
    text: str
    tone: str  # good, warn or bad


class File(msgspec.Struct):
    path: str
    edits: int = 0
    added: int = 0
    removed: int = 0


class Tokens(msgspec.Struct):
    counts: dict[str, int]
    models: list[str]
    responses: int
    largest_id: str  # of the response with the most output
    largest: int


class Span(msgspec.Struct):
    start: float
    end: float
    first: str
    last: str
    paused: float  # seconds, in all the long pauses
    longest_gap: float
    after_gap: str


class Overview(msgspec.Struct):
    requests: list[str]
    answer: str | None  # the last one
    ending: Ending | None
    files: list[File]
    failures: list[str]
    tokens: Tokens | None
    span: Span | None


def overview_of(entries: Sequence[Entry], used: Sequence[Response]) -> Overview:
    turns = [entry for entry in entries if entry.type in _TURNS and not entry.taken_back and not entry.subagent]
    messages = [entry for entry in turns if entry.type == "message"]
    return Overview(
        requests=[entry.id for entry in messages if entry.name == "user"],
        answer=next((entry.id for entry in reversed(messages) if entry.name == "assistant"), None),
        ending=(_lost_ending(turns, entries) or _ending(turns[-1])) if turns else None,
        files=_files(entries),
        failures=[entry.id for entry in entries if entry.failed],
        tokens=_tokens(used, entries) if used and entries else None,
        span=_span(entries),
    )


def _lost_ending(turns: Sequence[Entry], entries: Sequence[Entry]) -> Ending | None:
    """After a loss, the last turn that can be read need not be the last one that there was."""
    last = max((turn.result or turn).seq for turn in turns)
    loss = next((entry for entry in entries if entry.costs_frames and entry.seq > last), None)
    return Ending(loss.id, "With a part that cannot be read", "bad") if loss and not turns[-1].lost else None


def _ending(last: Entry) -> Ending:
    if last.type == "message" and last.name == "assistant":
        return Ending(last.id, "With an answer", "good")
    if last.type == "message":
        return Ending(last.id, "With a request that has no answer", "warn")
    if last.type == "error":
        return Ending(last.id, "With a provider error", "bad")
    if last.type == "aborted":
        return Ending(last.id, "With an aborted turn", "warn")
    if last.lost:
        return Ending(last.id, "With a call whose result is lost", "bad")
    if last.type == "call" and last.state != "returned":
        waits = "waits for a person" if last.state == "deferred" else "has no result"
        return Ending(last.id, f"With a call that {waits}", "warn")
    if ending := (last.result or last).ending:
        return Ending(last.id, f"With a call that {'failed' if ending == 'failed' else f'was {ending}'}", "bad")
    return Ending(last.id, "With a call, and no answer after it", "warn")


def _files(entries: Sequence[Entry]) -> list[File]:
    """A turn that was taken back has changed its files all the same."""
    files: dict[str, File] = {}
    for entry in entries:
        changed = {path: files.setdefault(path, File(path)) for path in entry.files}
        for file in changed.values():
            file.edits += 1
        for part in entry.parts:
            if part.type == "diff" and part.label in changed:
                changed[part.label].added += part.added
                changed[part.label].removed += part.removed
    return list(files.values())


def _tokens(used: Sequence[Response], entries: Sequence[Entry]) -> Tokens:
    counts = {name: sum(getattr(response, name) for response in used) for name in _COUNTS}
    models = list(dict.fromkeys(brief(response.model) for response in used if response.model))
    largest = max(used, key=lambda response: response.output)
    # Some harnesses tell a response's tokens in a later frame.
    earlier = (entry for entry in reversed(entries) if entry.seq <= largest.seq and entry.name != "user")
    return Tokens(counts, models, len(used), next(earlier, entries[0]).id, largest.output)


def _span(entries: Sequence[Entry]) -> Span | None:
    timed = (each for entry in entries for each in (entry, entry.result) if each and not each.untimed)
    moments = sorted(((each.time, each.id) for each in timed if each.time is not None), key=lambda moment: moment[0])
    if not moments:
        return None
    (start, first), (end, last) = moments[0], moments[-1]
    gaps = [(later - earlier, after) for (earlier, _), (later, after) in pairwise(moments)]
    paused = sum(gap for gap, _ in gaps if gap >= _PAUSE_SECONDS_MIN)
    return Span(start, end, first, last, paused, *max(gaps, default=(0.0, first)))
