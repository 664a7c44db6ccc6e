"""What the page shows of a tape, in order: turns, calls with their results, frames and faults."""

import heapq
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec

from tapehead import DamagedTapeError, Frame, Reader, TapeError
from tapehead.engine import OnDamage
from tapehead.format import kinds, name_voided, plural
from tapehead.messages import CallKey, json_text
from tapehead.query import is_conversation
from tapehead.session import Item, every_call, history
from tapehead.transcripts import skip_damage

TEXT_SIZE_MAX = 1_000_000
PAGE_SIZE_MAX = 50_000_000
_ENTRY_OVERHEAD = 100
_HEX_BYTES_MAX = 256

# Controls, the marks that reorder the text around them, and what UTF-8 cannot hold.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class PageTooLargeError(TapeError, ValueError):
    """The frames hold more than a browser can show as one page."""


class Entry(msgspec.Struct, omit_defaults=True):
    """`type` is an Item's, or one of frame, repair, damage, lost and torn. `name` is a role, a tool or a kind."""

    seq: int
    type: str
    time: float | None = None
    name: str = ""
    text: str = ""
    error: bool = False
    target: int | None = None
    rewound: bool = False
    call_id: str = ""
    arguments: list[tuple[str, str]] = []
    state: str = ""
    steps: list[tuple[int, str]] = []
    result: "Entry | None" = None


def shown(text: str) -> str:
    """Text in which every character can be seen, cut to the limit."""
    rest = len(text) - TEXT_SIZE_MAX
    text = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text[:TEXT_SIZE_MAX].replace("\r\n", "\n"))
    return text if rest <= 0 else f'{text}\n[{rest:,} more characters. "tapehead cat" prints them.]'


def collect(tape: Reader, numbers: range, raw: bool, on_damage: OnDamage | None) -> tuple[list[Entry], int]:
    """The entries, and the count of a session's frames that hold nothing to show."""
    items = iter(()) if raw else history(tape, numbers.start, numbers.stop, skip_damage)  # _Frames reports it
    frames = _Frames(tape, numbers, raw, on_damage)
    page = _Page(tape)
    merged: Iterable[Item | Entry] = heapq.merge(frames, items, key=attrgetter("seq"))
    for found in merged:
        page.add(found)
    if frames.in_session and not page.frames_used and not raw:
        return collect(tape, numbers, True, None)
    if numbers.stop == len(tape) and (torn := tape.torn):
        whole = plural(torn.frames, "whole frame")
        text = f'Bytes {torn.offset:,} to {torn.end:,}, with {whole}, are unfinished. "tapehead recover" closes them.'
        page.add(Entry(len(tape), "torn", text=text))
    return page.finish(), frames.in_session - page.frames_used


def describe_voids(tape: Reader) -> str:
    """A sentence on what the whole tape's voids hold, or "" if they hold nothing."""
    voids = tape.voids()
    held = name_voided(sum(void.frames for void in voids), [start for void in voids for start in void.other_tapes])
    return f'The tape has {held} in voids, which "tapehead salvage --voids" copies out.' if held else ""


class _Frames:
    """The entries that are no part of a conversation."""

    def __init__(self, tape: Reader, numbers: range, raw: bool, on_damage: OnDamage | None) -> None:
        self.in_session = 0
        self._tape, self._numbers, self._raw, self._on_damage = tape, numbers, raw, on_damage
        self._faults: list[Entry] = []

    def __iter__(self) -> Iterator[Entry]:
        numbers = self._numbers
        for frame in self._tape.replay(numbers.start, numbers.stop, internal=True, on_damage=self._damaged):
            yield from self._faults
            self._faults.clear()
            if self._raw or not _is_of_session(frame):
                yield _frame_entry(frame)
            else:
                self.in_session += 1
        yield from self._faults

    def _damaged(self, error: DamagedTapeError) -> None:
        first, last = error.lost.start, error.lost.stop - 1
        frames = f"Frame {first}" if first == last else f"Frames {first} to {last}"
        self._faults.append(Entry(first, "damage", text=f"{frames} cannot be read (byte {error.offset:,})."))
        if self._on_damage:
            self._on_damage(error)


def _is_of_session(frame: Frame) -> bool:
    return is_conversation(frame) or frame.kind.startswith(("tape.import.", "import.raw"))


def _frame_entry(frame: Frame) -> Entry:
    if frame.kind == kinds.LOST:
        return Entry(frame.seq, "lost", text="This frame was damaged on the tape that this one was salvaged from.")
    if frame.kind == kinds.REPAIR and (void := kinds.read_repair(frame.data)):
        size, whole = void.end - void.offset, void.frames
        text = f"A torn tail was closed here: {size:,} bytes, with {plural(whole, 'whole frame')}."
        text += ' "tapehead salvage --voids" copies them out.' * bool(whole)
        return Entry(frame.seq, "repair", frame.time, text=text)
    try:
        text = shown(frame.data.decode())
    except UnicodeDecodeError:
        more = " …" if len(frame.data) > _HEX_BYTES_MAX else ""
        text = f"{len(frame.data):,} bytes: {frame.data[:_HEX_BYTES_MAX].hex(' ')}{more}"
    return Entry(frame.seq, "frame", frame.time, shown(frame.kind), text)


class _Page:
    """Gathers entries, and moves each result and change of state to its call."""

    def __init__(self, tape: Reader) -> None:
        self.frames_used = 0
        self._tape = tape
        self._entries: list[Entry] = []
        self._calls: dict[CallKey, Entry] = {}
        self._lone_results: dict[CallKey, Entry] = {}
        self._size, self._last_seq = 0, -1

    def add(self, found: Item | Entry) -> None:
        if isinstance(found, Entry):
            entry = found
            self._entries.append(entry)
        else:
            entry = _item_entry(found)
            self.frames_used += found.seq != self._last_seq
            self._last_seq = found.seq
            if not self._absorb(found, entry):
                self._entries.append(entry)
        self._size += _ENTRY_OVERHEAD + len(entry.text) + sum(len(text) for _, text in entry.arguments)
        if self._size > PAGE_SIZE_MAX:
            problem = f"too much for one page, which is full at frame {found.seq}."
            raise PageTooLargeError(problem, self._tape.path, hint="Show a part with --start and --stop.")

    def _absorb(self, item: Item, entry: Entry) -> bool:
        """Make the entry a part of an earlier one, if it belongs there."""
        call = self._calls.get(item.call.key) if item.call else None
        last = self._entries[-1] if self._entries else None
        if item.type == "call":
            self._calls[item.key] = entry
            entry.result = self._lone_results.pop(item.result.key, None) if item.result else None
        elif item.type == "result" and call and call.result is None:
            call.result = entry
            return True
        elif item.type == "result":
            self._lone_results.setdefault(item.key, entry)
        elif item.type == "state" and call:
            call.steps.append((item.seq, item.text))
            return True
        elif item.type == "compaction" and last and last.type == "compaction" and not last.text:
            last.text = entry.text  # a transcript may have the summary in a frame of its own
            return True
        return False

    def finish(self) -> list[Entry]:
        if self._calls:
            self._set_last_states()
        paired = {id(entry.result) for entry in self._entries}
        entries = [entry for entry in self._entries if id(entry) not in paired]
        _mark_rewound(entries)
        return entries

    def _set_last_states(self) -> None:
        """A call's result may lie beyond the frames that the page shows."""
        known = every_call(self._tape, None, skip_damage, {key.id for key in self._calls}).by_key
        for key, entry in self._calls.items():
            if (call := known.get(key)) is None:  # a rewritten source has repeated it in a later frame
                entry.state = "returned" if entry.result else "unknown"
            else:
                entry.state, entry.target, entry.error = call.state, call.result_seq, call.error


def _item_entry(item: Item) -> Entry:
    name = item.name if item.type in ("call", "result", "state") else item.role
    entry = Entry(item.seq, item.type, item.time, shown(name or ""), shown(item.text), item.error, item.target)
    entry.call_id = shown(item.call_id or "")
    if item.type == "call":
        fields = item.arguments if isinstance(item.arguments, dict) else {"": item.arguments}
        entry.arguments = [
            (shown(key), shown(value if isinstance(value, str) else json_text(value))) for key, value in fields.items()
        ]
    return entry


def _mark_rewound(entries: list[Entry]) -> None:
    """From the end, since a rewind may itself be rewound."""
    kept_to: int | None = None
    for entry in reversed(entries):
        if kept_to is not None and entry.seq > kept_to:
            entry.rewound = entry.type not in ("repair", "damage", "lost", "frame")
        elif entry.type == "rewind":
            kept_to = entry.target
