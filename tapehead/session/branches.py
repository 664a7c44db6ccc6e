"""Works out which frames were taken back or written again. spec/imports.md has the rules.

A tape is a line, but a conversation is a tree: a user may go back to an earlier turn and go on from there. Each time
that happens is a jump. The frames that lead to the newest one are the live branch, and all others are taken back.
A Session records a jump as a rewind. A transcript implies it, by the `Link` of each record.
"""

from array import array
from bisect import bisect_left, bisect_right
from operator import attrgetter

from tapehead import Frame, Reader, transcripts
from tapehead.messages import Restart, Rewind
from tapehead.session import frames
from tapehead.transcripts import FrameCache, Link, skip_damage

_MARGIN = 256  # frames read before the first that matters, since a record's parent is nearly always close by
_ASIDES_MAX = 10_000  # in a row, between a record and the message that it follows
_OPEN = 1 << 62  # the end of the last span, which grows with the tape
_start = attrgetter("start")


class _OutOfSight(Exception):
    """A record names one that may lie before the frames that were read."""


class Branches:
    """What the frames from `start` to `stop` take back or replace, among themselves and before them.

    It reads from `first`, which lies only as far before `start` as those frames reach. So a caller that has dealt with
    the frames before `start` pays for the new ones alone.
    """

    def __init__(self, tape: Reader, start: int = 0, stop: int | None = None, *, margin: int = _MARGIN) -> None:
        self._tape, self._lines, self.start = tape, FrameCache(tape), start
        self._begin(max(0, start - margin))
        self.read(stop)

    def _begin(self, first: int) -> None:
        self.first = self.stop = first
        self.last_change = -1  # the last frame that did more than follow the one before it
        self.revived = False  # a frame from `start` on went back to a branch that had been left
        self.copies: set[int] = set()  # frames that only repeat an earlier one
        self.subagents: set[int] = set()  # frames of a subagent that wrote into its parent's transcript
        self._live = [range(_OPEN)]  # the frames of the live branch
        self._jumps = [(0, -1)]  # each frame at which the branch changed, and the frame that it went on from
        self._steps = array("q")  # the frames that begin a prompt or a response
        self._places: dict[str, tuple[int, str | None]] = {}  # by id: the frame, and an aside's parent
        self._versions: dict[int, list[int]] = {}  # for a record's first frame, those of its later versions
        self._originals: dict[int, int] = {}  # the reverse
        self._cuts: list[range] = []  # the frames whose lines an imported source has lost
        self._moved: dict[int, int] = {}  # where a rewritten source has the line that a frame holds
        self._response = ""  # that the last step belongs to
        self._has_main = False  # a record that is no subagent's has been read
        self._is_tree = False  # a record has named a parent, so this transcript's parents can be trusted

    def read(self, stop: int | None = None) -> None:
        """Go on to `stop`, or to the end of the tape."""
        stop = len(self._tape) if stop is None else stop
        kinds = [*transcripts.LINK_KINDS, *frames.REWIND_KINDS]
        while self.stop < stop:
            try:
                for frame in self._tape.replay(self.stop, stop, kinds=kinds, on_damage=skip_damage):
                    self._add(frame)
                self.stop = stop
            except _OutOfSight:
                self._begin(max(0, self.first - 3 * (self.start - self.first) - _MARGIN))

    def is_taken_back(self, seq: int) -> bool:
        """Whether the frame is on a branch that was left. A line that its source merely lost is not."""
        if self.last_change < 0:
            return False
        seq = self._moved.get(seq, seq)
        seq = self._originals.get(seq, seq)
        return not _holds(self._live, seq) and not _holds(self._cuts, seq)

    def is_replaced(self, seq: int) -> bool:
        """Whether another frame stands for this one: the first copy of its record, or a later version."""
        if self.last_change < 0:
            return False
        versions = self._versions.get(self._originals.get(seq, seq)) or [seq]
        return seq in self.copies or seq != versions[-1]

    def spans(self, floor: int) -> tuple[list[range], dict[int, int]]:
        """The frames of the live branch from `floor` on, and the place in it of each later version of a record."""
        live = [range(max(floor, span.start), min(self.stop, span.stop)) for span in self._live]
        changed = {first: later[-1] for first, later in self._versions.items() if later}
        places = {last: first for first, last in changed.items() if first >= floor and _holds(self._live, first)}
        holes = sorted({*self.copies, *self.subagents, *changed, *self._originals})
        spans = [range(seq, seq + 1) for seq in places]
        for span in filter(None, live):
            start = span.start
            for hole in holes[bisect_left(holes, start) : bisect_left(holes, span.stop)]:
                spans.append(range(start, hole))
                start = hole + 1
            spans.append(range(start, span.stop))
        return sorted(filter(None, spans), key=_start), places

    def _add(self, frame: Frame) -> None:
        seq = frame.seq
        if frame.kind in frames.REWIND_KINDS:
            for event in frames.events_of(self._tape, frame):
                if isinstance(event, Rewind | Restart):
                    self._rewind(seq, event.to if isinstance(event, Rewind) else -1, cut=event.cut)
            return
        line, links = transcripts.links(self._lines, frame)
        if line != seq:
            self._moved[line] = seq
        for link in links:
            self._follow(seq, link, alone=len(links) == 1)

    def _rewind(self, seq: int, to: int, *, cut: bool) -> None:
        if to + 1 < self.first:
            self._reach_back(seq)
        self._jump(seq, to)
        if cut:  # the source may bring the same records again
            while self._cuts and self._cuts[-1].start > to:
                self._cuts.pop()
            self._cuts.append(range(min(to + 1, self._cuts.pop().start) if _holds(self._cuts, to) else to + 1, seq))
            while self._places and next(reversed(self._places.values()))[0] > to:
                self._places.popitem()
            while self._originals and next(reversed(self._originals)) > to:
                self._versions[self._originals.popitem()[1]].pop()

    def _follow(self, seq: int, link: Link, *, alone: bool) -> None:
        if link.id and link.id in self._places and alone and self._repeat(seq, link):
            return
        if not link.subagent:
            self._has_main = True
        elif self._has_main:
            self.subagents.add(seq)
            self._places[link.id] = seq, None
            self.last_change = seq
            return
        if link.parent is not None and not link.aside:
            self._go_on_from(seq, link.parent)
        if link.undo_steps > 0:
            self._undo_steps(seq, link.undo_steps)
        if link.undo_from:
            if (place := self._places.get(link.undo_from)) is None:
                self._reach_back(seq)
            elif _holds(self._live, place[0]):
                self._jump(seq, self._before(place[0]))
        if link.step and (not link.response or link.response != self._response):
            self._steps.append(seq)
            self._response = link.response
        if link.id:
            self._places[link.id] = seq, link.parent if link.aside else None
        for name in link.stands_for:
            self._places.pop(name, None)  # keeps them in the order of their frames
            self._places[name] = seq, None

    def _repeat(self, seq: int, link: Link) -> bool:
        """Note a record whose id is known, as a copy or a later version. False if it counts as a new record."""
        first = self._places[link.id][0]
        if not link.replaces:
            self.copies.add(seq)
        elif _holds(self._live, first):
            self._versions.setdefault(first, []).append(seq)
            self._originals[seq] = first
        else:
            del self._places[link.id]
            return False
        self.last_change = seq
        return True

    def _go_on_from(self, seq: int, parent: str) -> None:
        """Take back the steps that lie after a record's parent. The rest of the parent's own step stays."""
        at = self._find(parent)
        if at is None or at < 0:
            self._reach_back(seq)
            # A parent that is missing takes nothing back. Nor does a writer that names no parents at all.
            if at is None or not self._is_tree:
                return
        self._is_tree = True
        if at >= self._live[-1].start and (not self._steps or self._steps[-1] <= at):
            return  # nearly every record
        if at >= 0 and not _holds(self._live, at):
            self.revived |= seq >= self.start
            self._jump(seq, self._jumps[bisect_right(self._jumps, (at, _OPEN))][0] - 1)
        for index in range(max(0, bisect_right(self._live, at, key=_start) - 1), len(self._live)):
            span = self._live[index]
            found = bisect_left(self._steps, max(at + 1, span.start))
            if found < len(self._steps) and self._steps[found] in span:
                self._jump(seq, self._before(self._steps[found]))
                return

    def _find(self, name: str) -> int | None:
        """The frame of a record, or of the message that an aside follows. Before the first record comes -1."""
        for _ in range(_ASIDES_MAX):
            if not name:
                return -1
            if (place := self._places.get(name)) is None:
                return None
            if place[1] is None:
                return place[0]
            name = place[1]
        return None

    def _undo_steps(self, seq: int, count: int) -> None:
        found: list[int] = []
        for span in reversed(self._live):
            start, stop = bisect_left(self._steps, span.start), bisect_left(self._steps, span.stop)
            found += reversed(self._steps[max(start, stop - count + len(found)) : stop])
            if len(found) == count:
                break
        else:
            self._reach_back(seq)
        if found:
            self._jump(seq, self._before(found[-1]))

    def _reach_back(self, seq: int) -> None:
        """The frame `seq` refers to something that was not read. If that can matter, `read` starts further back."""
        if self.first and seq >= self.start and seq > self.first:
            raise _OutOfSight

    def _before(self, seq: int) -> int:
        """The frame that comes before this one on its branch."""
        start, base = self._jumps[bisect_right(self._jumps, (seq, _OPEN)) - 1]
        return base if start == seq else seq - 1

    def _jump(self, seq: int, to: int) -> None:
        """From the frame `seq` on, the live branch goes on from the frame `to`."""
        base, left = to, []
        while to >= 0 and not _holds(self._live, to):
            start, earlier = self._jumps[bisect_right(self._jumps, (to, _OPEN)) - 1]
            left.append(range(start, to + 1))
            to = min(earlier, start - 1)
        del self._live[bisect_right(self._live, to, key=_start) :]
        if self._live:
            self._live[-1] = range(self._live[-1].start, to + 1)
        self._live += [*reversed(left), range(seq, _OPEN)]
        if self._jumps[-1][0] == seq:
            self._jumps.pop()
        self._jumps.append((seq, base))
        self.last_change = seq


def _holds(spans: list[range], seq: int) -> bool:
    index = bisect_right(spans, seq, key=_start)
    return index > 0 and seq < spans[index - 1].stop
