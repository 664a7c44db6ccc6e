"""One LangGraph thread: its checkpoints and their writes, read from its tape."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tapehead import Frame, Reader, Writer
from tapehead.adapters.langgraph.values import LIST, VALUE, Known, LostValueError, Stored, Values
from tapehead.adapters.states import State
from tapehead.adapters.writers import append_all
from tapehead.format import jsontext

CHECKPOINT, WRITES, REMOVE = "langgraph.checkpoint", "langgraph.writes", "langgraph.remove"

_KNOWN_SLACK = 16 * 1024 * 1024
_FRAME_WEIGHT = 400
# No string holds a bare quote, and a user's map of this shape is tagged, so this finds references only.
_REFERENCE = re.compile(rb'\{"\$ref":(\d+)\}')


class Address(NamedTuple):
    ns: str
    id: str


class Write(NamedTuple):
    """The fields are in the order in which LangGraph applies writes."""

    path: str
    task: str
    position: int
    channel: str
    value: Stored


class Thread(State):
    kinds = (CHECKPOINT, WRITES, REMOVE)

    def __init__(self) -> None:
        self.checkpoints: dict[str, dict[str, Frame]] = {}
        """By namespace and id."""
        self._writes: dict[Address, list[Frame]] = {}
        self._last: Address | None = None
        self._known = Known()
        self._known_max = _KNOWN_SLACK
        self._loaded: set[Address] = set()

    def apply(self, frame: Frame) -> None:
        record = frame.json()
        self.weight += len(frame.data) + _FRAME_WEIGHT
        if frame.kind == CHECKPOINT:
            self._last = Address(record["ns"], record["id"])
            self.checkpoints.setdefault(record["ns"], {})[record["id"]] = frame
        elif frame.kind == WRITES:
            self._writes.setdefault(Address(record["ns"], record["id"]), []).append(frame)
        else:
            for ns, checkpoint_id in record["checkpoints"]:
                self.checkpoints.get(ns, {}).pop(checkpoint_id, None)
                self._writes.pop(Address(ns, checkpoint_id), None)

    def addresses(self) -> list[Address]:
        return [Address(ns, checkpoint_id) for ns, ids in self.checkpoints.items() for checkpoint_id in ids]

    def latest(self, ns: str) -> Address:
        return Address(ns, max(self.checkpoints.get(ns, ()), default=""))

    def record(self, address: Address) -> Any:
        """The payload of the checkpoint's frame, or None."""
        frame = self.checkpoints.get(address.ns, {}).get(address.id)
        return None if frame is None else frame.json()

    def writes(self, address: Address) -> list[Write]:
        standing: dict[tuple[str, int], Write] = {}
        for record in (frame.json() for frame in self._writes.get(address, ())):
            for position, channel, value in record["writes"]:
                # An error or interrupt has a negative position, and its newest stands.
                if position < 0 or (record["task"], position) not in standing:
                    write = Write(record["path"], record["task"], position, channel, value)
                    standing[write.task, position] = write
        return sorted(standing.values())

    @contextlib.contextmanager
    def values(self, tape: Reader, near: Address | None = None) -> Iterator[Values]:
        """To write, pass the checkpoint that the new values most likely share with as `near`."""
        before = self._known.weight
        if forgot := before > self._known_max:
            self._known, self._loaded = Known(), set()
        values = Values(tape, self._known)
        # A subgraph's first checkpoint has no parent, and shares with whichever was written last.
        for address in () if near is None else (self._last, near):
            if address is not None and address not in self._loaded and (record := self.record(address)):
                with contextlib.suppress(LostValueError):
                    for stored in record["values"].values():
                        values.load(stored)
                self._loaded.add(address)
        yield values
        if forgot:
            self._known_max = 2 * self._known.weight + _KNOWN_SLACK
        self.weight += self._known.weight - before

    def add(self, tape: Writer, values: Values, kind: str, record: dict[str, Any]) -> None:
        self.commit(tape, [*values.frames, (kind, jsontext.dumps(record))])
        if kind == CHECKPOINT:
            self._loaded.add(Address(record["ns"], record["id"]))

    def remove(self, tape: Writer, addresses: list[Address]) -> None:
        if addresses:
            self.commit(tape, [(REMOVE, jsontext.dumps({"checkpoints": [list(a) for a in addresses]}))])

    def copy(self, source: Reader, target: Writer) -> None:
        """Append the standing checkpoints and writes to `target` at once, after the values that they need."""
        records = [frame for ids in self.checkpoints.values() for frame in ids.values()]
        records += [frame for frames in self._writes.values() for frame in frames]
        needed = {int(seq) for frame in records for seq in _REFERENCE.findall(frame.data)}
        for frame in source.replay(kinds=(VALUE, LIST), reverse=True):
            if frame.seq in needed:
                needed.update(map(int, _REFERENCE.findall(frame.data)))
        moved: dict[int, int] = {}

        def renumbered(frame: Frame) -> bytes:
            return _REFERENCE.sub(lambda match: b'{"$ref":%d}' % moved[int(match[1])], frame.data)

        for seq in sorted(needed):
            frame = source[seq]
            moved[seq] = target.copy_frame(Frame(0, frame.time, frame.kind, renumbered(frame)))
        append_all(target, [(frame.kind, renumbered(frame)) for frame in sorted(records, key=lambda f: f.seq)])
