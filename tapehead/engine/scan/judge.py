"""Torn or damaged: what it means that no whole chunk starts where one should."""

from enum import Enum, auto
from itertools import chain

import msgspec

from tapehead.engine import headers
from tapehead.engine.disk import Readable
from tapehead.engine.findings import Damage, Voided
from tapehead.engine.headers import Header
from tapehead.format import Place

_LONG_SEARCH = 16 * 1024


class Evidence(msgspec.Struct, frozen=True):
    """What the headers after a fault say.

    A header vouches for the bytes before its synced offset. It is clear of every void if it is a repair, or if it or
    a later header of its epoch vouches for all that lies before it.
    """

    clear: Header | None
    """The first later header that is clear of every void."""
    synced: int
    """The highest synced offset that a later header states, where none is clear."""


class _Found(msgspec.Struct, frozen=True):
    evidence: Evidence
    near: int
    """The highest synced offset that the search met before the epoch changed."""


class Verdict(Enum):
    VOID = auto()
    TORN = auto()
    DAMAGE = auto()
    DAMAGE_THEN_TORN = auto()


class Outcome(msgspec.Struct, frozen=True):
    """Where parsing goes on after a fault, or with `torn`, where the torn tail starts."""

    place: Place
    epoch: int
    torn: bool
    findings: list[Damage | Voided]


def decide(fault: Place, evidence: Evidence) -> Verdict:
    clear = evidence.clear
    if clear is None:
        return Verdict.TORN if evidence.synced <= fault.offset else Verdict.DAMAGE_THEN_TORN
    if clear.is_repair and (clear.synced, clear.first) == fault:
        return Verdict.VOID
    return Verdict.DAMAGE


class Search:
    """Gathers the evidence for one fault after another. For one thread.

    It remembers what it has seen, so that many faults cost one pass between them, in either direction.
    """

    def __init__(self, file: Readable, salt: int, size: int) -> None:
        self._file, self._salt, self._size = file, salt, size
        self._start = 0  # the headers from here up to `_last` share an epoch
        self._last: Header | None = None
        self._vouched = 0  # the highest synced offset among them
        self._long: dict[int, _Found] = {}  # the results of long searches, by the offset of their first header

    def first_header(self, offset: int) -> Header | None:
        return next(headers.forwards(self._file, self._salt, offset, self._size), None)

    def evidence(self, fault: int) -> Evidence:
        first = self.first_header(fault + 1)
        if first is None:
            return Evidence(None, 0)
        if self._last is None or not self._start <= first.offset <= self._last.offset:
            self._start, self._last, self._vouched = first.offset, first, 0
        found = self._look(first, self._last)
        if self._last.offset - first.offset > _LONG_SEARCH:
            self._long[first.offset] = found
        return found.evidence

    def _look(self, first: Header, resume: Header) -> _Found:
        candidate, highest, near = first, 0, 0
        later = headers.forwards(self._file, self._salt, resume.offset + 1, self._size)
        for header in chain([resume], later):
            if header.epoch != candidate.epoch:
                # A repair lay between the two, and what is before it may be in its void.
                candidate, self._start, self._vouched = header, header.offset, 0
            known = self._long.get(header.offset)
            self._last, self._vouched = header, max(self._vouched, known.near if known else header.synced)
            highest = max(highest, self._vouched)
            if candidate is first:
                near = self._vouched
            if self._vouched >= candidate.offset:
                return _Found(Evidence(candidate, highest), near)
            if header.is_repair:
                return _Found(Evidence(header, highest), near)
            if known:
                return _Found(Evidence(known.evidence.clear, max(highest, known.evidence.synced)), near)
        return _Found(Evidence(None, highest), near)


def pass_fault(search: Search, fault: Place, epoch: int) -> Outcome:
    evidence = search.evidence(fault.offset)
    verdict, clear, number = decide(fault, evidence), evidence.clear, fault.number
    if verdict is Verdict.TORN:
        return Outcome(fault, epoch, clear is None, [])
    if header := clear or search.first_header(evidence.synced):
        epoch, number = header.epoch, max(number, header.first)  # no number is given out twice
    place = Place(clear.offset if clear else evidence.synced, number)
    if verdict is Verdict.VOID:
        return Outcome(place, epoch, clear is None, [Voided(fault.offset, place.offset)])
    findings: list[Damage | Voided] = [Damage(fault.offset, place.offset, range(fault.number, number))]
    if clear and clear.is_repair and fault.offset <= clear.synced < clear.offset:
        findings.append(Voided(clear.synced, clear.offset))  # the damage runs into a void, which may hold whole frames
    return Outcome(place, epoch, clear is None, findings)
