"""Reads the live context from its tape, and of the tape only what that needs."""

from collections.abc import Iterator
from itertools import chain

from tapehead import Bookmark, DamagedTapeError, Reader, TapeRewoundError
from tapehead.engine import OnDamage
from tapehead.messages import Compaction, Configure, Conversation, Event, Lost, Message, Restart, Rewind
from tapehead.session import frames
from tapehead.transcripts import COMPACTION_KINDS, SETUP_KINDS, dialect_of, skip_damage


def load(tape: Reader, stop: int, on_damage: OnDamage | None) -> Conversation:
    """The state after the first `stop` frames. It reads only what the last compaction kept."""
    state = Conversation()
    for seq, event in _live_events(tape, *live_spans(tape, stop), on_damage):
        if isinstance(event, Message):
            state.add(seq, event)
        else:
            state.apply(seq, event)
    state.dialect = state.dialect or dialect_of(tape, stop)
    return state


def advance(state: Conversation, tape: Reader, start: int, stop: int, on_damage: OnDamage | None) -> Conversation:
    """Bring a state that has seen `start` frames up to `stop`."""
    rewound = False
    for seq, event in frames.forward(tape, [range(start, stop)], on_damage):
        if isinstance(event, Rewind):
            # Each going back costs the whole context, so after one it is cheaper to load.
            if rewound or (earlier := state.back_at(event.to)) is None:
                return load(tape, stop, on_damage)
            state, rewound = earlier, True
        state.apply(seq, event)
    state.dialect = state.dialect or dialect_of(tape, stop)
    return state


def check(tape: Reader, stop: int, on_damage: OnDamage | None) -> str | None:
    """Report the damage that `load` would find, and return the dialect, without holding the messages."""
    spans, compaction = live_spans(tape, stop)
    state = Conversation()
    for seq, event in _live_events(tape, spans, compaction, on_damage):
        state.apply(seq, event)
        if state.dialect is not None:
            break
    for _ in frames.within(tape, spans, on_damage):
        pass
    return state.dialect or dialect_of(tape, stop)


def live_spans(tape: Reader, stop: int) -> tuple[list[range], Compaction | None]:
    """The runs of frames that no rewind has undone, from where the last compaction keeps; and its setup."""
    # Damage that matters lies in the spans, and reading those reports it.
    rewinds: list[tuple[int, Event]] = []
    compaction = None
    floor = 0
    for seq, event in frames.backward(tape, 0, stop, COMPACTION_KINDS | {frames.COMPACT}, skip_damage):
        if isinstance(event, Rewind):
            rewinds.append((seq, event))
        elif isinstance(event, Restart):
            floor = seq
            break
        elif isinstance(event, Compaction):
            floor = seq if event.keep_from is None else min(event.keep_from, seq)
            compaction = Compaction(event.dialect, setup=event.setup)
            rewinds += frames.backward(tape, floor, seq, frozenset(), skip_damage)
            break
    spans = []
    for seq, event in rewinds:
        if isinstance(event, Rewind):
            spans.append(range(seq, stop))
            stop = event.to + 1
    spans.append(range(min(floor, stop), stop))
    return spans[::-1], compaction


def _live_events(
    tape: Reader, spans: list[range], compaction: Compaction | None, on_damage: OnDamage | None
) -> Iterator[tuple[int, Event]]:
    setup = [] if compaction is None else _setup(tape, spans[0].start, compaction, on_damage)
    return chain(setup, frames.forward(tape, spans, on_damage))


def _setup(tape: Reader, stop: int, compaction: Compaction, on_damage: OnDamage | None) -> list[tuple[int, Event]]:
    """The events that set the system prompt and the tools, from frames before `stop`."""
    if compaction.setup is None:
        return _search_setup(tape, stop, on_damage)
    spans = [range(at, at + 1) for at in sorted(set(compaction.setup)) if 0 <= at < stop]
    events = frames.forward(tape, spans, on_damage)
    return [(seq, event) for seq, event in events if isinstance(event, Configure | Lost)]


def _search_setup(tape: Reader, stop: int, on_damage: OnDamage | None) -> list[tuple[int, Event]]:
    found: list[tuple[int, Event]] = []
    missing = {"system", "tools"}
    for seq, event in frames.backward(tape, 0, stop, SETUP_KINDS | {frames.CONFIG}, on_damage):
        if isinstance(event, Configure) and missing & event.settings.keys():
            found.append((seq, event))
            missing -= event.settings.keys()
        if isinstance(event, Restart) or not missing:
            break
    return found[::-1]


def move_bookmark(tape: Reader, bookmark: Bookmark | None) -> Bookmark:
    """A bookmark at the tape's end. Raises if what was read up to the given one is no longer on the tape."""
    if bookmark is not None and not tape.holds(bookmark):
        raise TapeRewoundError(
            "the tape no longer has the frames that were read.", tape.path, hint="Open the session again."
        )
    return bookmark if bookmark is not None and bookmark.frames == len(tape) else tape.bookmark()


def once_each(on_damage: OnDamage) -> OnDamage:
    """A session reads some frames many times, but tells of each piece of damage once."""
    told: set[int] = set()

    def report(error: DamagedTapeError) -> None:
        if error.offset not in told:
            on_damage(error)
            told.add(error.offset)

    return report
