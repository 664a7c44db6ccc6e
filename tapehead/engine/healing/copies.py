"""What a copy of a tape can give back to it.

A copy that has diverged has the same id and salt, so its chunks would pass their checksums in the tape. A chunk is
proven only if something that the tape still has confirms it.
"""

import re
from collections.abc import Iterator
from itertools import islice, product

import xxhash

from tapehead.engine import headers
from tapehead.engine.headers import CHUNK_OVERHEAD, HEADER_SIZE, Header
from tapehead.engine.healing.overlay import Overlay, steps, xor
from tapehead.engine.healing.survey import END_BYTE, Range, Survey, apart, body_holds, has, label_of, within

_BODY_CHECKSUM, _HEADER_CHECKSUM = slice(26, 34), slice(34, 39)
# If the tape and the copy both have damage in one chunk, every mix of the two is tried against the checksum. That is
# done only if they differ in at most this many places, in a chunk of at most this size.
_MIXED_PLACES_MAX = 6
_MIXED_SIZE_MAX = 16 * 1024 * 1024
_DIFFERENCES = re.compile(rb"[^\0]++"), re.compile(rb"[^\0]++(?:\0{1,32}+[^\0]++)*+")


def take_proven(tape: Survey, copy: Survey) -> None:
    """Put into the tape's overlay a lost label, and each chunk that a header, checksum or body there confirms."""
    view = tape.view
    if has(tape.faults, 0) and (label := label_of(copy.view)):
        view.put_bytes(0, copy.view.read(0, label.size))
    for header in apart(tape.stray):
        if _fits(tape, copy, header) and not body_holds(view, header):
            _take_body(view, copy.view, header)
    for header in _missing(tape, copy):
        ours, theirs = view.read(header.offset, HEADER_SIZE), copy.view.read(header.offset, HEADER_SIZE)
        has_body = header.end - header.offset > CHUNK_OVERHEAD  # an empty body's checksum proves nothing
        by_body = has_body and (ours[_BODY_CHECKSUM] == theirs[_BODY_CHECKSUM] or body_holds(view, header))
        if by_body or ours[_HEADER_CHECKSUM] == theirs[_HEADER_CHECKSUM]:
            view.put_bytes(header.offset, theirs)
            if not body_holds(view, header):
                _take_body(view, copy.view, header)


def with_unproven(tape: Survey, copy: Survey) -> Overlay:
    """The tape with every other chunk that only the copy has, and with the copy's end if that lies further on."""
    view = tape.view.copy()
    for header in _missing(tape, copy):
        if body_holds(copy.view, header):
            view.put(header.offset, header.end, copy.view)
        elif _take_body(view, copy.view, header):
            view.put(header.offset, header.offset + HEADER_SIZE, copy.view)
    if view.size() < copy.view.size():
        view.put(view.size(), copy.view.size(), copy.view)
    return view


def agree(one: Survey, other: Survey) -> bool:
    """Whether the two have the same bytes wherever both are sound, and no header in a fault contradicts that."""
    shared = _sound_in_both(one, other, 0)
    if any(one.view.read(*step) != other.view.read(*step) for part in shared for step in steps(*part)):
        return False
    return not (_contradicts(one, other) or _contradicts(other, one))


def voids_end(tape: Survey, copy: Survey) -> bool:
    """Whether the tape has lost a repair that the copy has: a void starts at a fault, and the tape ends inside it."""
    return any(tape.view.size() < end + HEADER_SIZE and has(tape.faults, offset) for offset, end in copy.voids)


def _sound_in_both(one: Survey, other: Survey, start: int) -> Iterator[Range]:
    return (part for each in within(one.sound, start, other.end) for part in within(other.sound, *each))


def _contradicts(one: Survey, other: Survey) -> bool:
    for header in one.stray:
        theirs = headers.at(other.view, other.salt, header.offset)
        if theirs != header and (theirs or has(other.sound, header.offset)):
            return True
    return False


def _fits(tape: Survey, copy: Survey, header: Header) -> bool:
    """Whether the chunk may be written: it lies in a fault or past the end, and in no void."""
    clashes = any(within(tape.sound, header.offset, header.end)) or any(within(tape.voids, header.offset, header.end))
    return not clashes and (tape.is_outside_voids(header) or _is_outside_by_copy(tape, copy, header))


def _is_outside_by_copy(tape: Survey, copy: Survey, header: Header) -> bool:
    """Whether the copy shows that this chunk is in no void.

    If the two share a later chunk, they had the same repairs before it. So a chunk that counts in the copy counts here.
    """
    if not has(copy.sound, header.offset):
        return False
    for offset, end in _sound_in_both(tape, copy, header.end):
        for later in headers.forwards(tape.view, tape.salt, offset, end):
            if not later.is_mark:  # a copy that has diverged can have the same mark
                return headers.at(copy.view, copy.salt, later.offset) == later
    return False


def _missing(tape: Survey, copy: Survey) -> Iterator[Header]:
    """The copy's headers for places at which the tape has lost its own."""
    for offset, end in tape.faults:
        for header in apart(headers.forwards(copy.view, copy.salt, offset, end + HEADER_SIZE - 1)):
            is_lost = headers.at(tape.view, tape.salt, header.offset) is None
            if is_lost and _fits(tape, copy, header) and copy.is_outside_voids(header):
                yield header


def _take_body(view: Overlay, copy: Overlay, header: Header) -> bool:
    start = header.offset + HEADER_SIZE
    if body_holds(copy, header):
        view.put(start, header.end, copy)
        return True
    if header.end - start <= _MIXED_SIZE_MAX:
        ours, theirs = view.read(start, header.end - start), copy.read(start, header.end - start)
        for mixed in _mixes(ours + theirs[len(ours) :], theirs + ours[len(theirs) :]):
            if mixed.endswith(END_BYTE) and xxhash.xxh3_64_intdigest(mixed[:-1]) == header.checksum:
                view.put_bytes(start, mixed)
                return True
    return False


def _mixes(ours: bytes, theirs: bytes) -> Iterator[bytes]:
    difference = xor(ours, theirs)
    for pattern in _DIFFERENCES:
        places = [slice(*found.span()) for found in islice(pattern.finditer(difference), _MIXED_PLACES_MAX + 1)]
        if len(places) <= _MIXED_PLACES_MAX:
            mixed = bytearray(ours)
            for choice in product((ours, theirs), repeat=len(places)):
                for place, source in zip(places, choice, strict=True):
                    mixed[place] = source[place]
                yield bytes(mixed)
            return
