"""Writes the cleaned tape, and swaps it in under the old one's lock."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import msgspec

from tapehead import Frame, Reader
from tapehead.engine import LockedTape, disk, frames_for_copy, local_name, purge
from tapehead.format import jsontext
from tapehead.scrub.dropped import Dropped, WouldDropError
from tapehead.scrub.finder import Finder
from tapehead.scrub.payloads import Cleaner, hidden_parts

_LABEL_KIND = "tape.label"
_PROGRESS_FRAMES = 64


class Scrubbed(msgspec.Struct):
    """What `scrub` did, or in a dry run would do. It holds counts, and never a value."""

    path: str
    frames: int
    changed: int = 0
    """How many frames held a secret."""
    removed: int = 0
    """How many markers were put in, the label's included."""
    rules: dict[str, int] = {}
    """The same by what found them: "given", or a rule of detection."""
    spared: int = 0
    """Matches that were left, in signatures, ciphertext, images and the tape's own structure."""
    absent: list[int] = []
    """The positions, from 0, of the given secrets that are nowhere in a frame or the label."""
    dropped_bytes: int = 0
    """The size of voids and of a torn tail, which are dropped unread."""
    dropped_frames: int = 0
    """The whole frames in those bytes."""
    rewritten: bool = False
    other_tapes: list[int] = []
    """The offsets at which other tapes start in those bytes."""
    refusal: str | None = None
    """After a dry run, why the real one would raise WouldDropError."""
    indexes: list[str] = []
    """The folders of the search indexes that were deleted."""
    other_links: int = 0
    """The hard links under which the old tape is still there."""

    def to_json(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def scrub(
    path: disk.StrPath,
    secrets: Iterable[str | bytes] = (),
    *,
    detect: bool = False,
    dry_run: bool = False,
    drop_voids: bool = False,
    lock_timeout: float = 0,
    on_progress: Callable[[float], object] = lambda _: None,
) -> Scrubbed:
    """Replace a tape by one without the `secrets`, and with `detect`, without what looks like a credential.

    The new tape has a new id and the same frame numbers. A tape with nothing to remove is left alone.
    Voids and a torn tail are dropped, but only with `drop_voids` if they hold whole frames or another tape.
    The search index of a store that holds the tape is deleted, since it has copies of the text.
    `on_progress` gets the share of the work that was done since its last call.
    """
    if isinstance(secrets, str | bytes):
        raise TypeError("secrets must be a list of values, not one value")
    given = [s.encode(errors="surrogatepass") if isinstance(s, str) else s for s in secrets]
    if not given and not detect:
        raise ValueError("there is nothing to look for. Give secrets, or detect=True.")
    finder, name = Finder(given), local_name(path)
    with Reader(name) if dry_run else LockedTape(name, lock_timeout) as tape:
        dropped = Dropped(tape)
        refusal = None if drop_voids else dropped.refusal()
        if refusal and not dry_run:
            raise WouldDropError(refusal, tape.path)
        job = _Job(tape, dropped, finder, detect, on_progress)
        if not isinstance(tape, LockedTape):
            for _ in job.cleaned():
                pass
            job.result.refusal = refusal
        elif job.has_work():
            job.rewrite(tape)
    if not dry_run:  # also when nothing changed: an earlier run may have been killed right after its swap
        job.result.indexes = [str(folder) for folder in purge(name)]
    return job.result


class _Job:
    def __init__(
        self, tape: Reader, dropped: Dropped, finder: Finder, detect: bool, on_progress: Callable[[float], object]
    ) -> None:
        self._tape, self._finder, self._detect, self._on_progress = tape, finder, detect, on_progress
        self._dropped = dropped
        self._label = jsontext.dumps(tape.label.meta)
        self._suspects = self._learn() if detect else set()

    def has_work(self) -> bool:
        # A void may be compressed, with its window lost, so nothing can show that it is clean.
        return bool(self._dropped.size or any(new is not old for old, new in self.cleaned()) or self.result.removed)

    def cleaned(self) -> Iterator[tuple[Frame, Frame]]:
        """Each frame, and its cleaned copy or itself. `result` is complete once they are all out."""
        cleaner = Cleaner(self._finder)
        result = self.result = Scrubbed(self._tape.path, len(self._tape))
        result.dropped_bytes, result.dropped_frames = self._dropped.size, self._dropped.frames
        result.other_tapes = self._dropped.other_tapes
        cleaner.payload(self._label, _LABEL_KIND, detect=self._detect)
        clean_kind = cache(lambda kind: cleaner.binary(kind.encode(), detect=self._detect).decode())
        for frame in self._frames():
            data = cleaner.payload(frame.data, frame.kind, detect=frame.seq in self._suspects)
            if (kind := clean_kind(frame.kind)) == frame.kind and data == frame.data:
                yield frame, frame
            else:
                result.changed += 1
                yield frame, Frame(frame.seq, frame.time, kind, data)
        result.removed, result.rules = cleaner.removed.total(), dict(cleaner.removed.most_common())
        result.spared, result.absent = cleaner.spared, self._finder.absent()

    def rewrite(self, tape: LockedTape) -> None:
        meta = jsontext.loads(Cleaner(self._finder).payload(self._label, _LABEL_KIND, detect=self._detect))
        links = disk.status_of(tape.path).st_nlink
        with tape.replacement(meta=meta) as writer:
            for _, frame in self.cleaned():
                writer.copy_frame(frame)
        self.result.rewritten, self.result.other_links = True, links - 1

    def _learn(self) -> set[int]:
        """Detect first, so that a password is also taken out of the frames before the one that names it."""
        self._finder.learn(self._label)
        suspects = set()
        for frame in self._frames():
            for part in (frame.data, *hidden_parts(frame.data, frame.kind)):
                if self._finder.learn(part):
                    suspects.add(frame.seq)
        return suspects

    def _frames(self) -> Iterator[Frame]:
        share = _PROGRESS_FRAMES / max(1, len(self._tape)) / (2 if self._detect else 1)
        for frame in frames_for_copy(self._tape):
            yield frame
            if frame.seq % _PROGRESS_FRAMES == _PROGRESS_FRAMES - 1:
                self._on_progress(share)
