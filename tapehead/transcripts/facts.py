"""What a whole transcript says of itself: its title, and the tokens that it used."""

from collections.abc import Iterator

from tapehead import Frame, Reader
from tapehead.engine import OnDamage
from tapehead.messages import Json, clean
from tapehead.transcripts.formats import Usage, format_named, format_of
from tapehead.transcripts.origin import origin
from tapehead.transcripts.parts import ADAPTED, PARTS, PLAIN, skip_damage
from tapehead.transcripts.records import records


class _Records:
    """Every record that was stored in the tape's format, also those that its source has lost since."""

    def __init__(self, tape: Reader, on_damage: OnDamage | None) -> None:
        self._tape, self._on_damage = tape, on_damage
        if found := origin(tape):
            self.format = format_named(found.format)
        else:
            first = next(tape.replay(kinds=list(ADAPTED), on_damage=skip_damage), None)
            self.format = format_of(first.kind if first else "")
        self.frame: Frame  # that holds the last record given

    def __iter__(self) -> Iterator[Json]:
        if self.format.name == PLAIN:
            return
        own = {kind: part for kind, part in (PARTS | ADAPTED).items() if part.format == self.format.name}
        for frame in self._tape.replay(kinds=list(own), on_damage=self._on_damage):
            self.frame = frame
            yield from records(frame.data, whole=own[frame.kind].end != b"\n")


def title_of(tape: Reader) -> str:
    """The name that the user or the harness gave to an imported session; empty if there is none."""
    found = _Records(tape, skip_damage)
    return str(clean(found.format.title(found)))


def usage_of(tape: Reader, on_damage: OnDamage | None) -> Iterator[tuple[Frame, Usage]]:
    """Each usage that an imported transcript states, with its frame. A response may come more than once."""
    found = _Records(tape, on_damage)
    return ((found.frame, usage) for usage in found.format.usages(found))
