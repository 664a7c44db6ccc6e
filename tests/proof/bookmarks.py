"""Bookmarks taken along a history, each kept with what it stands for."""

from typing import NamedTuple

import tapehead
from tests.proof.reading import gather


class Taken(NamedTuple):
    bookmark: tapehead.Bookmark
    frames: dict
    data: bytes
    rot: int


class Bookmarks:
    def __init__(self, history):
        self.history, self.path, self.counts, self.taken = history, history.path, history.counts, []

    def check_and_add(self, inode):
        with tapehead.open(self.path) as tape:
            frames, lost = gather(tape.replay)
            self._check(tape, inode, frames, lost)
            bookmark = tapehead.Bookmark.from_bytes(bytes(tape.bookmark()))
            assert bookmark.frames == len(tape) and tape.holds(bookmark)
        self.taken.append(Taken(bookmark, frames, bytes(inode.cache), len(inode.rot)))

    def check(self, inode):
        if self.taken:
            with tapehead.open(self.path) as tape:
                self._check(tape, inode, *gather(tape.replay))

    def _check(self, tape, inode, frames, lost):
        for taken in self.taken:
            if tape.holds(taken.bookmark):
                # A bookmark does not read the whole tape, so damage is left for reading to report.
                changed = [n for n, frame in taken.frames.items() if frames.get(n) != frame and n not in lost]
                assert not changed, f"a bookmark holds, though frames {changed} have changed"
                self.counts["bookmarks that held"] += 1
            else:
                grown = inode.cache.startswith(taken.data) and len(inode.rot) == taken.rot
                # With a repair's header gone, nothing shows how far back its void reached.
                unsure = self.history.ledger.has_lost_repair()
                assert unsure or not grown, f"{taken.bookmark} does not hold, though the tape has only grown"
                self.counts["bookmarks that did not hold"] += 1
