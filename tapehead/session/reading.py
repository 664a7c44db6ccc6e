"""The one reading of a tape as a conversation. cat, grep, view, the index and the handover all use it."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import tapehead
from tapehead import DamagedTapeError, Frame, Reader
from tapehead.engine import OnDamage
from tapehead.messages import (
    Aborted,
    CallTable,
    Change,
    Compaction,
    Configure,
    Event,
    Lost,
    Message,
    Replace,
    Restart,
    Rewind,
    SideFile,
    ToolCall,
    clean,
    text_of,
    tool_name,
)
from tapehead.session import frames
from tapehead.session.branches import Branches
from tapehead.session.calls import every_call
from tapehead.session.items import Item, ItemType, call_item, message_items, text_of_messages
from tapehead.transcripts import FrameCache, format_at, skip_damage, taken_back_from

# A History holds the unpaired calls and results of this many frames. It reads an older one from the tape again.
_WAITING_MAX = 64
# It forgets calls that had their result this many frames ago, so that following a tape takes bounded memory.
_FRAMES_REMEMBERED = 50_000

_Key: TypeAlias = tuple[ItemType, str, int]  # names a call or a result within its frame: type, id and nth


def history(
    tape: Reader | str | os.PathLike[str],
    start: int = 0,
    stop: int | None = None,
    on_damage: OnDamage | None = None,
    *,
    since: float | None = None,
) -> Iterator[Item]:
    """Stream a tape's items in the order of its frames, compacted and taken-back ones too."""
    with nullcontext(tape) if isinstance(tape, Reader) else tapehead.open(tape) as reader:
        yield from History(reader).read(start, stop, on_damage, since=since)


def describe(tape: Reader, frame: Frame) -> list[Item]:
    """The items of one frame; none if it is no part of a session.

    Results lack their call's name, and nothing is marked as taken back, since other frames tell those.
    """
    return History(tape, repeats=True).frame_items(frame)


class History:
    """Reads frames as items, and pairs the calls and results of all the frames that it has been given.

    When an imported file was rewritten, the tape cuts its old lines and repeats those that the file still has.
    With `repeats`, those messages come a second time, which suits a reader that starts over at each cut.
    """

    def __init__(self, tape: Reader, *, repeats: bool = False) -> None:
        self.tape = tape
        self._repeats = repeats
        self._table = CallTable()
        self._lines = FrameCache(tape)
        self._waiting: dict[int, dict[_Key, Item]] = {}  # by frame
        self._next = 0  # the frame after the last one that was read
        self._forgotten = 0  # the frame at which the table was last trimmed
        self._rewound = False
        self._branches: Branches | None = None

    def read(
        self,
        start: int | None = None,
        stop: int | None = None,
        on_damage: OnDamage | None = None,
        *,
        since: float | None = None,
    ) -> Iterator[Item]:
        """The items of these frames. Without `start`, it goes on after the last frame that it has read."""

        def report(error: DamagedTapeError) -> None:
            if on_damage is None:
                raise error
            on_damage(error)
            self._table.distrust()

        start = self._next if start is None else start
        for frame in self.tape.replay(start, stop, kinds=list(frames.session_kinds()), since=since, on_damage=report):
            yield from self.items(frame)

    def items(self, frame: Frame) -> list[Item]:
        """The items of the next frame, for a caller that reads the tape itself. Frames may be left out."""
        seq = frame.seq
        self._next = seq + 1
        if (branches := self._branches) is None or seq < branches.start:
            branches = self._branches = Branches(self.tape, seq)
        if seq >= branches.stop:
            branches.read(max(len(self.tape), seq + 1))
        if branches.last_change < 0 and self._left_at is None:
            return self.frame_items(frame)
        found = [] if branches.is_replaced(seq) else self.frame_items(frame)
        if self._is_taken_back(seq):
            for item in found:
                item.taken_back = item.type != "file"
        if seq in branches.subagents:
            for item in found:
                item.subagent = True
        return found

    @cached_property
    def _left_at(self) -> int | None:
        return taken_back_from(self.tape)

    def _is_taken_back(self, seq: int) -> bool:
        if self._branches is None:
            return False
        return self._branches.is_taken_back(seq) or (self._left_at is not None and seq >= self._left_at)

    def frame_items(self, frame: Frame) -> list[Item]:
        """As `items`, without a look at what other frames take back or replace."""
        seq = frame.seq
        if seq > self._forgotten + _FRAMES_REMEMBERED:
            self._table.forget(self._forgotten, keep_open=True)
            self._forgotten = seq
        if not (events := frames.events_of(self.tape, frame, self._lines)):
            return []
        name = "" if frame.kind in frames.OWN_KINDS else format_at(self._lines, frame).name
        found = []
        for event in events:
            if not isinstance(event, Message):
                for item in self._event_items(seq, frame.time, event):
                    item.format = name
                    found.append(item)
            elif self._repeats or not event.again:
                for item, call in message_items(seq, frame.time, event, self._table):
                    item.format = name
                    found.append(item)
                    if call is not None or item.type == "result":
                        self._link(item, call)
        return found

    def open_calls(self) -> Iterator[Item]:
        """The calls read so far that have no result, newest first, each in the state that Session.calls gives."""
        table = self._table
        later = self.tape.replay(self._next, kinds=list(frames.session_kinds()), on_damage=skip_damage)
        at_end = next(later, None) is None
        if self._rewound:  # only a reading of the whole tape tells what a rewind brought back
            table = every_call(self.tape, None if at_end else self._next - 1, skip_damage)
        elif at_end and frames.torn_off(self.tape, len(self.tape)):
            table = deepcopy(table)  # what looks torn may yet become whole
            table.distrust()
        for key in reversed(self._table.by_key):
            call = table.by_key.get(key)
            if call is not None and call.state != "returned" and (item := self._call_item(call)):
                yield item

    def _event_items(self, seq: int, time: float, event: Event) -> Iterator[Item]:
        match event:
            case Configure(settings=settings):
                if "system" in settings:
                    yield Item(seq, time, "system", "system", clean(text_of(settings["system"])))
                if "tools" in settings:
                    tools = clean(settings["tools"] or [])
                    yield Item(seq, time, "tools", text=", ".join(map(tool_name, tools)), arguments=tools)
            case Compaction():
                # Without keep_from, the messages repeat earlier ones.
                told = event.summary or (
                    "" if event.keep_from is None else text_of_messages(event.dialect, event.messages)
                )
                yield Item(seq, time, "compaction", text=clean(told), target=event.keep_from)
            case Restart():
                self._table.restart()
                yield Item(seq, time, "restart", cut=event.cut)
            case Rewind():
                self._rewound |= not event.cut
                yield Item(seq, time, "rewind", target=event.to, cut=event.cut)
            case Replace():
                told = text_of_messages(event.dialect, [event.message] if event.message else [])
                yield Item(seq, time, "replace", text=told, target=event.target)
            case Change():
                self._table.change(event.state, [key for key in event.calls if key in self._table.by_key])
                for key in event.calls:
                    call = self._table.by_key.get(key)
                    item = Item(seq, time, "state", text=event.state, call_id=key.id, call_seq=key.seq)
                    if call is not None:
                        item.name, item.call = call.name, self._call_item(call)
                    yield item
            case Aborted():
                yield Item(seq, time, "aborted", "assistant", clean(event.error), error=True)
            case SideFile():
                yield Item(seq, time, "file", text=clean(event.text), name=clean(event.path))
            case Lost():
                self._table.distrust()

    def _link(self, item: Item, call: ToolCall | None) -> None:
        """Point an item at the other half of its pair, or keep it until that comes."""
        if call is None:
            if item.type == "result":
                self._keep(item)
        elif item.type != "call":
            item.call = self._call_item(call)
        else:
            self._keep(item)
            if call.result_seq is not None:
                result = self._earlier(call.result_seq, ("result", call.id, 0))
                item.result = result and replace(result, name=call.name)
        if call is not None and call.state == "returned" and call.seq != item.seq:
            self._waiting.get(call.seq, {}).pop(("call", call.id, call.nth), None)

    def _keep(self, item: Item) -> None:
        self._waiting.setdefault(item.seq, {}).setdefault((item.type, item.call_id or "", item.nth), item)
        if len(self._waiting) > _WAITING_MAX:
            del self._waiting[next(iter(self._waiting))]

    def _call_item(self, call: ToolCall) -> Item | None:
        """A new item for a call, in its present state. The one that was given out earlier does not change."""
        if (old := self._earlier(call.seq, ("call", call.id, call.nth))) is None:
            return None
        item = call_item(old.time, old.role, call, old.arguments)
        item.format = old.format
        item.taken_back = self._is_taken_back(old.seq)
        return item

    def _earlier(self, seq: int, key: _Key) -> Item | None:
        if key not in self._waiting.get(seq, ()):
            for frame in self.tape.replay(seq, seq + 1, internal=True, on_damage=skip_damage):
                for item in describe(self.tape, frame):
                    self._keep(item)
        return self._waiting.get(seq, {}).get(key)
