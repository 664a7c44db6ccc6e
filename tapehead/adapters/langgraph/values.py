"""Stores serialised values as JSON, and each large part of them once.

The sharing is found in the serialiser's MessagePack and not in the objects. So it reaches a list
wherever that lies, as in a subgraph's input or a Send, and sees a message that was changed in place.
"""

from collections import Counter
from typing import Any

from tapehead import DamagedTapeError, Reader
from tapehead.adapters.langgraph import packed
from tapehead.format import jsontext

VALUE, LIST = "langgraph.value", "langgraph.list"

Typed = tuple[str, bytes]
"""A value as a serialiser gives it."""
Stored = list[Any]
"""The serialiser's type, and a node."""

_ELEMENT_SIZE_MIN = 128  # an array's element or a whole value of this size gets a frame
_FIELD_SIZE_MIN = 1024  # and so does a map's value of this size
_LIST_LENGTH_MIN = 8
_DEPTH_MAX = 64
_OBJECT_WEIGHT = 200


class LostValueError(DamagedTapeError):
    """Salvage could not read a frame that a checkpoint refers to."""


class Known:
    """The values of one tape that were lately read or written. Forgetting them costs only time."""

    def __init__(self) -> None:
        self.values: dict[int, bytes] = {}
        self.seqs: dict[bytes, int] = {}
        self.lists: dict[int, list[bytes]] = {}
        self.homes: dict[bytes, int] = {}
        """For each element, the list that it was last seen in."""
        self.heads: dict[tuple[bytes, ...], int] = {}
        """The last list that began with these elements."""
        self.weight = 0

    def add_value(self, seq: int, data: bytes) -> None:
        self.values[seq], self.seqs[data] = data, seq
        self.weight += len(data) + _OBJECT_WEIGHT

    def add_list(self, seq: int, items: list[bytes]) -> None:
        self.lists[seq] = items
        self.heads[tuple(items[:_LIST_LENGTH_MIN])] = seq
        homeless = set(items).difference(self.homes)
        self.homes.update(dict.fromkeys(items, seq))
        self.weight += 8 * len(items) + _OBJECT_WEIGHT
        self.weight += sum(len(item) + _OBJECT_WEIGHT for item in homeless if item not in self.seqs)

    def nearest_list(self, items: list[bytes]) -> int | None:
        # The beginning counts first, since two lists of flags or scores have all their elements in common.
        if (seq := self.heads.get(tuple(items[:_LIST_LENGTH_MIN]))) is not None:
            return seq
        votes = Counter(map(self.homes.get, set(items)))
        del votes[None]
        return votes.most_common(1)[0][0] if votes else None

    def drop_list(self, seq: int) -> None:
        self.weight -= 8 * len(self.lists.pop(seq, ()))


class Values:
    """Reads and writes values during one call. New frames gather in `frames`, to be appended next."""

    def __init__(self, tape: Reader, known: Known) -> None:
        self._tape, self._known = tape, known
        self.frames: list[tuple[str, bytes]] = []

    def store(self, typed: Typed, *, inline: bool = False) -> Stored:
        kind, data = typed
        data = bytes(data) if kind == "msgpack" else packed.encode(bytes(data))
        return [kind, self._node(data, 0) if inline else self._shared(data, _ELEMENT_SIZE_MIN, 0)]

    def load(self, stored: Stored) -> Typed:
        kind, node = stored
        data = packed.from_node(node, self._load)
        return kind, data if kind == "msgpack" else packed.decode(data)

    def _shared(self, data: bytes, size_min: int, depth: int) -> Any:
        if len(data) < size_min or packed.is_array(data):
            return self._node(data, depth)
        if (seq := self._known.seqs.get(data)) is None:
            seq = self._add(VALUE, self._node(data, depth))
            self._known.add_value(seq, data)
        return {"$ref": seq}

    def _node(self, data: bytes, depth: int) -> Any:
        if depth > _DEPTH_MAX:
            return packed.opaque_node(data)
        if packed.is_array(data):
            items = packed.elements(data)
            if len(items) >= _LIST_LENGTH_MIN and len(data) >= _ELEMENT_SIZE_MIN:
                return {"$ref": self._add_list(items, depth + 1)}
            return [self._shared(item, _ELEMENT_SIZE_MIN, depth + 1) for item in items]
        if packed.is_map(data):
            return self._map_node(packed.pairs(data), depth + 1)
        if not packed.is_ext(data):
            return packed.scalar_node(data)
        if (parts := packed.ext_parts(data)) is None:
            return packed.opaque_node(data)
        code, content = parts
        if packed.is_array(content) and len(fields := packed.elements(content)) < _LIST_LENGTH_MIN:
            return {"$ext": [code, [self._node(field, depth + 1) for field in fields]]}  # an object stays whole
        return {"$ext": [code, self._node(content, depth + 1)]}

    def _map_node(self, pairs: list[tuple[bytes, bytes]], depth: int) -> Any:
        nodes = [[self._node(k, depth), self._shared(v, _FIELD_SIZE_MIN, depth)] for k, v in pairs]
        if all(isinstance(key, str) for key, _ in nodes) and not packed.is_tagged(mapping := dict(nodes)):
            return mapping
        return {"$map": nodes}

    def _add_list(self, items: list[bytes], depth: int) -> int:
        """Write a list as slices of a similar one, and the elements between them."""
        base = self._known.nearest_list(items)
        old = [] if base is None else self._list(base)
        if base is not None and items == old:
            return base
        parts: list[Any] = []
        new: list[bytes] = []
        for part in _differences(old, items):
            if isinstance(part, range):
                parts.append([part.start, part.stop])
                new += old[part.start : part.stop]
                continue
            if not (parts and isinstance(parts[-1], dict)):
                parts.append({"add": []})
            parts[-1]["add"].append(self._shared(part, _ELEMENT_SIZE_MIN, depth))
            new.append(self._known.values.get(self._known.seqs.get(part, -1), part))
        seq = self._add(LIST, {"base": None if base is None else {"$ref": base}, "parts": parts})
        self._known.add_list(seq, new)
        if base is not None and base < len(self._tape):
            self._known.drop_list(base)
        return seq

    def _add(self, kind: str, node: Any) -> int:
        self.frames.append((kind, jsontext.dumps(node)))
        return len(self._tape) + len(self.frames) - 1

    def _load(self, seq: int) -> bytes:
        if (data := self._known.values.get(seq)) is not None:
            return data
        if seq in self._known.lists or self._tape[seq].kind == LIST:
            return packed.array_of(self._list(seq))
        data = packed.from_node(self._payload(seq, VALUE), self._load)
        self._known.add_value(seq, data)
        return data

    def _list(self, seq: int) -> list[bytes]:
        if (items := self._known.lists.get(seq)) is not None:
            return items
        chain = []
        base: int | None = seq
        while base is not None and base not in self._known.lists:
            record = self._payload(base, LIST)
            chain.append(record["parts"])
            base = record["base"] and record["base"]["$ref"]
        # Nodes are loaded last, so that an element which a later list dropped is never read.
        mixed: list[Any] = [] if base is None else list(self._known.lists[base])
        for parts in reversed(chain):
            mixed = _patched(mixed, parts)
        items = [item if isinstance(item, bytes) else self._element(item) for item in mixed]
        self._known.add_list(seq, items)
        return items

    def _element(self, node: Any) -> bytes:
        if isinstance(node, dict) and node.keys() == {"$ref"}:
            return self._load(node["$ref"])  # the known bytes themselves, not a copy
        return packed.from_node(node, self._load)

    def _payload(self, seq: int, kind: str) -> Any:
        if (frame := self._tape[seq]).kind != kind:
            raise LostValueError(
                f"a checkpoint needs frame {seq}, which was lost. Go on from another checkpoint.",
                self._tape.path,
                range(seq, seq + 1),
            )
        return frame.json()


def _differences(old: list[bytes], new: list[bytes]) -> list[range | bytes]:
    """`new`, as ranges of `old` and single elements."""
    if old and new[: len(old)] == old:
        return [range(len(old)), *new[len(old) :]]
    places = {item: place for place, item in reversed(list(enumerate(old)))}
    parts: list[range | bytes] = []
    for item in new:
        last = parts[-1] if parts else None
        if isinstance(last, range) and last.stop < len(old) and old[last.stop] == item:
            parts[-1] = range(last.start, last.stop + 1)
        elif (place := places.get(item)) is not None:
            parts.append(range(place, place + 1))
        else:
            parts.append(item)
    return parts


def _patched(old: list[Any], parts: list[Any]) -> list[Any]:
    """Apply a list frame's parts. `old` is used up, so that a chain of appends takes linear time."""
    pieces = [part["add"] if isinstance(part, dict) else old[part[0] : part[1]] for part in parts[1:]]
    if isinstance(first := parts[0], dict):
        old = first["add"]
    else:
        del old[first[1] :], old[: first[0]]
    for piece in pieces:
        old += piece
    return old
