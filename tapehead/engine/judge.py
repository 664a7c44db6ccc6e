"""Torn or damaged: what it means that no whole chunk starts where one should."""

from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from tapehead.engine import headers
from tapehead.engine.disk import Source
from tapehead.engine.headers import Header
from tapehead.format.seal import Place


class Evidence(NamedTuple):
    clear: Header | None
    """The first later header that is clear of every void."""
    synced: int
    """The highest synced offset that a later header states, where none is clear."""


class Verdict(Enum):
    VOID = auto()
    TORN = auto()
    DAMAGE = auto()
    DAMAGE_THEN_TORN = auto()


def decide(fault: Place, evidence: Evidence) -> Verdict:
    clear = evidence.clear
    if clear is None:
        return Verdict.TORN if evidence.synced <= fault.offset else Verdict.DAMAGE_THEN_TORN
    if clear.is_repair and (clear.synced, clear.first) == fault:
        return Verdict.VOID
    return Verdict.DAMAGE


class Search:
    """Gathers the evidence for one fault after another, in file order.

    It remembers how far it has looked ahead, so that many faults cost one pass between them.
    """

    def __init__(self, file: Source, salt: int, size: int) -> None:
        self._file, self._salt, self._size = file, salt, size
        self._last: Header | None = None  # headers from the last clear one up to this share an epoch
        self._vouched = 0  # the highest synced offset among them

    def first_header(self, offset: int) -> Header | None:
        return next(headers.forwards(self._file, self._salt, offset, self._size), None)

    def evidence(self, fault: int) -> Evidence:
        candidate = self.first_header(fault + 1)
        if candidate is None:
            return Evidence(None, 0)
        if self._last is None or self._last.offset < candidate.offset:
            self._last, self._vouched = candidate, 0
        highest = 0
        later = headers.forwards(self._file, self._salt, self._last.offset + 1, self._size)
        for header in chain([self._last], later):
            if header.epoch != candidate.epoch:
                # A repair lay between the two, and what is before it may be in its void.
                candidate, self._vouched = header, 0
            self._last, self._vouched = header, max(self._vouched, header.synced)
            highest = max(highest, self._vouched)
            if self._vouched >= candidate.offset:
                return Evidence(candidate, highest)
            if header.is_repair:
                return Evidence(header, highest)
        return Evidence(None, highest)
