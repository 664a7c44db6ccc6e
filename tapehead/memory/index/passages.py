"""The text of a transcript's item, read back from its tape. The index has only its place and its digest."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import tapehead
from tapehead import Frame, Reader
from tapehead.format import encodable
from tapehead.memory.index.database import digest

if TYPE_CHECKING:
    from tapehead.memory.transcript import Masker


class Place(NamedTuple):
    frame: int
    start: int  # in characters, within one of the frame's texts
    size: int
    digest: int


def read(path: str, places: list[Place], secret_frames: list[int]) -> dict[Place, str]:
    """The passages, masked as they were when they were indexed. Those that the tape no longer has are left out."""
    found: dict[Place, str] = {}
    with suppress(tapehead.TapeError, OSError), tapehead.open(path) as tape:
        texts = _Texts(tape, secret_frames)
        for place in sorted(places):
            for frame in tape.replay(place.frame, place.frame + 1, on_damage=lambda _: None):
                cuts = (encodable(text[place.start : place.start + place.size]) for text in texts.of(frame))
                if passage := next((cut for cut in cuts if digest(cut.encode()) == place.digest), None):
                    found[place] = passage
    return found


class _Texts:
    def __init__(self, tape: Reader, secret_frames: list[int]) -> None:
        self._tape, self._secret_frames = tape, secret_frames
        self._masker: Masker | None = None

    def of(self, frame: Frame) -> Iterator[str]:
        """The texts that a passage may be cut from.

        Most passages stand in a string of the frame's JSON as they are, and the digest proves it. Those strings come
        first, since loading the formats and the masking would cost the prompt hook more than its search.
        """
        with suppress(ValueError, RecursionError):
            values = [frame.json()]
            while values:
                if isinstance(value := values.pop(), str):
                    yield value.strip()
                elif isinstance(value, dict | list):
                    values += value.values() if isinstance(value, dict) else value
        from tapehead.memory import transcript

        self._masker = self._masker or transcript.Masker(self._tape, self._secret_frames)
        for _, text in transcript.texts(self._tape, frame):
            yield self._masker.mask(text)
