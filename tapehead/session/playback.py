"""A model and tools that answer from a tape, so that a recorded run is a regression test."""

import os
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import msgspec

import tapehead
from tapehead import Reader
from tapehead.messages import DIALECTS, RUNNABLE, Call, CallTable, Change, Context, Json, Message, ToolCall, parse
from tapehead.session import frames, loading
from tapehead.session.drivers import Failed, Interrupted, running_call
from tapehead.session.errors import PlaybackError
from tapehead.session.incoming import RecordedResponse
from tapehead.session.loop import NO_TOOL

_SHOWN_MAX = 120
_ABSENT = object()
_ID_FIELDS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id"})
_REWRITTEN = re.compile(r"_[0-9a-f]{12}\Z")  # such an ending depends on frame numbers, which a run need not repeat


class _Turn(msgspec.Struct):
    seq: int
    asked_at: int  # the last frame of its request
    response: RecordedResponse


class _Answer(msgspec.Struct, eq=False):
    call: Call
    turn: int
    output: Any = None
    error: Exception | None = None


class Playback:
    """`.model` and `.tools` for `run` and `arun`. Either raises PlaybackError if it is asked what the tape was not.

    It gives each recorded answer once, so make a new one for each run.
    """

    def __init__(self, tape: str | os.PathLike[str] | Reader) -> None:
        if isinstance(tape, Reader):
            tape.refresh()  # a Writer flushes
            tape = tape.absolute_path
        with tapehead.open(tape) as reader:
            self._path, self._bookmark = reader.absolute_path, reader.bookmark()
            self._turns, self._answers = _read(reader)
        self._next = 0  # in _turns
        self._reached = -1  # the latest turn that has been played, in whole or in part
        self._lock = threading.Lock()
        self.tools: Mapping[str, Callable[..., Any]] = _Tools(self._tool, [each.call.name for each in self._answers])

    @property
    def remaining(self) -> int:
        """How many responses `model` has yet to give."""
        return len(self._turns) - self._next

    def model(self, context: Context, delta: Callable[[Any], None] | None = None) -> RecordedResponse:
        with self._lock:
            if not self.remaining:
                problem = f"the program sends a request after frame {self._bookmark.frames - 1}, where the tape ends."
                raise PlaybackError(problem, self._path, self._bookmark.frames - 1)
            misses = []
            for index in sorted({self._next, *self._further_on(context)}):
                recorded = self._request(self._turns[index])
                if (difference := _difference(_sent(recorded), _sent(context), "")) is None:
                    self._next = index + 1
                    self._reach(index)
                    return self._turns[index].response
                misses.append((-_shared(recorded.messages, context.messages), self._turns[index].seq, difference))
            _, seq, difference = min(misses)
            raise PlaybackError(f"the request is not the one that frame {seq} answers: {difference}", self._path, seq)

    def _reach(self, turn: int) -> None:
        self._reached = turn
        self._answers = [each for each in self._answers if each.turn >= turn]

    def _further_on(self, context: Context) -> Iterator[int]:
        """Where a run may be that starts from a fork, or adds some responses itself, going by its frame numbers."""
        role = DIALECTS[context.dialect or ""].role
        placed = [(seq or 0, role(message)) for seq, message in zip(context.seqs, context.messages, strict=True)]
        # A fork's own frames shift the numbers of the results that follow, but not of the last response.
        for seqs in ([seq for seq, _ in placed], [seq for seq, who in placed if who == "assistant"]):
            index = bisect_right(self._turns, max(seqs, default=0), self._next, key=attrgetter("seq"))
            yield min(index, len(self._turns) - 1)

    def _request(self, turn: _Turn) -> Context:
        with tapehead.open(self._path) as tape:
            loading.move_bookmark(tape, self._bookmark)
            return loading.load(tape, turn.asked_at + 1, None).context([])

    def _tool(self, name: str, /, *text: Any, **keywords: Any) -> Any:
        arguments = text[0] if len(text) == 1 and not keywords else [*text, keywords] if text else keywords
        with self._lock:
            if not (expected := self._expected(name)):
                problem = f"the program calls {name!r}, but the tape has no more results."
                raise PlaybackError(problem, self._path, self._bookmark.frames - 1)
            asked = {"name": name, "arguments": arguments}
            differences = [
                _difference({"name": each.call.name, "arguments": each.call.arguments}, asked, "") for each in expected
            ]
            if None not in differences:
                seq = expected[0].call.seq
                raise PlaybackError(f"the call is not the one in frame {seq}: {differences[0]}", self._path, seq)
            self._answers.remove(answer := expected[differences.index(None)])
            self._reach(answer.turn)
        if answer.error is not None:
            raise answer.error
        return answer.output

    def _expected(self, name: str) -> list[_Answer]:
        """The calls that may come now, likeliest first. Other tools may be real, so only this one's order counts."""
        if not (left := [each for each in self._answers if each.call.name == name]):
            return self._answers[:1]
        # In a run that starts from a fork, earlier calls have their results already.
        call = running_call.get(None)
        if call is not None and self._reached < 0:
            later = [min(left, key=lambda each: abs(each.call.seq - call.seq)).turn]
        else:
            later = [each.turn for each in left if each.turn > self._reached >= self._next]
        turns = {left[0].turn, *later[:1]}
        found = [each for each in left if each.turn in turns]
        if call is not None:
            found.sort(key=lambda each: (each.call.id != call.id, each.call.seq != call.seq))
        return found


class _Tools(Mapping[str, Callable[..., Any]]):
    """It lists the recorded tools but has every name, so that asking for another is a PlaybackError."""

    def __init__(self, tool: Callable[..., Any], names: list[str]) -> None:
        self._tool, self._names = tool, dict.fromkeys(names)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return partial(self._tool, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _read(tape: Reader) -> tuple[list[_Turn], list[_Answer]]:
    """The responses that a Session wrote, and what the next request knew of each call that they made."""
    turns: list[_Turn] = []
    answers: list[_Answer] = []
    waiting: dict[ToolCall | None, _Answer] = {}
    table = CallTable()

    def give_up() -> None:
        for call in [call for call in waiting if call and call.state not in RUNNABLE]:
            answers.append(answer := waiting.pop(call))
            answer.error = Interrupted()

    for seq, event in frames.forward(tape, [range(len(tape))], None):
        if isinstance(event, Change):
            table.change(event.state, event.calls)
        if not isinstance(event, Message) or event.imported or not (found := parse(event.dialect, event.message)):
            continue
        table.note_calls(seq, event, found[0])
        table.note_results(seq, event, found[1])
        if event.joined or DIALECTS[event.dialect].role(event.message) == "assistant":
            if not (event.joined and turns):
                give_up()
                turns.append(_Turn(seq, seq - 1 if event.after is None else event.after, RecordedResponse()))
            turns[-1].response.append(event.message)
            turns[-1].response.meta = event.meta
            turns[-1].response.withheld |= event.withheld
            waiting.update({call: _Answer(call.snapshot(), len(turns) - 1) for call in found[0]})
        for result in found[1]:
            output = next((result.part[key] for key in ("content", "output", "tools") if key in result.part), None)
            # The program refuses a call again by itself, unless the reason was that its real tools lacked the name.
            if (not event.refused or str(output).startswith(NO_TOOL)) and (answer := waiting.pop(result.call, None)):
                answer.output, answer.error = output, Failed(output) if result.error else None
                answers.append(answer)
            elif event.refused and result.call:
                table.change("not_run", [result.call.key])
    give_up()
    return turns, sorted(answers, key=lambda each: each.turn)


def _sent(context: Context) -> Json:
    return {"dialect": context.dialect, "system": context.system, "tools": context.tools, "messages": context.messages}


def _difference(recorded: Any, given: Any, place: str) -> str | None:
    """Where two JSON values first differ, and how."""
    parts: Iterator[str | None]
    if isinstance(recorded, dict) and isinstance(given, dict):
        parts = (
            _difference(_field(recorded, key), _field(given, key), f"{place}.{key}" if place else key)
            for key in recorded | given
        )
    elif isinstance(recorded, list) and isinstance(given, list):
        pairs = zip_longest(recorded, given, fillvalue=_ABSENT)
        parts = (_difference(old, new, f"{place}[{index}]") for index, (old, new) in enumerate(pairs))
    elif recorded == given and isinstance(recorded, bool) == isinstance(given, bool):
        return None
    else:
        old, new = _text(recorded), _text(given)
        start = max(0, _shared(old, new) - _SHOWN_MAX // 2)
        return f"{place} was {_excerpt(old, start)}, and is now {_excerpt(new, start)}."
    return next(filter(None, parts), None)


def _field(holder: Json, key: str) -> Any:
    value = holder.get(key, _ABSENT)
    is_call = holder.get("type") in ("tool_use", "function", "custom")
    is_id = key in _ID_FIELDS and (key != "id" or is_call)
    return _REWRITTEN.sub("_", value) if is_id and isinstance(value, str) else value


def _shared(one: Sequence[Any], other: Sequence[Any]) -> int:
    """The length of their common beginning."""
    unequal = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))


def _text(value: Any) -> str:
    return "absent" if value is _ABSENT else repr(value)


def _excerpt(text: str, start: int) -> str:
    return "…" * (start > 0) + text[start : start + _SHOWN_MAX] + "…" * (len(text) > start + _SHOWN_MAX)
