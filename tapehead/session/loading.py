"""Reads the live context from its tape, and of the tape only what that needs."""

import warnings
from collections.abc import Iterator
from itertools import chain

import msgspec

import tapehead
from tapehead import Bookmark, DamagedTapeError, Reader, TapeRewoundError, TapeWarning
from tapehead.engine import OnDamage
from tapehead.messages import Compaction, Configure, Conversation, Event, Lost, Message, Restart, Rewind
from tapehead.session import frames
from tapehead.session.branches import Branches
from tapehead.transcripts import COMPACTION_KINDS, LINK_KINDS, SETUP_KINDS, dialect_of, parent_of, skip_damage

_PARENTS_MAX = 10_000


class Live(msgspec.Struct):
    """Where the live context lies on its tape."""

    spans: list[range]  # the frames that nothing has undone, from where the last compaction keeps
    compaction: Compaction | None = None  # the last one, with only its `setup` filled in
    places: dict[int, int] = {}  # for a frame with a later version of a record, the frame whose place it takes
    last_change: int = -1  # the last frame at which a transcript took back or replaced a record


def load(tape: Reader, stop: int, on_damage: OnDamage | None, live: Live | None = None) -> Conversation:
    """The state after the first `stop` frames. It reads only what the last compaction kept.

    `live` is what `find_live` gives, where that is known already.
    """
    state = Conversation()
    live = live or find_live(tape, stop)
    for seq, event in chain(_inherited(tape, live, on_damage), _live_events(tape, live, on_damage)):
        if isinstance(event, Message):
            state.add(seq, event)
        else:
            state.apply(seq, event)
    state.settle(live.last_change)
    state.dialect = state.dialect or dialect_of(tape, stop)
    return state


def _inherited(tape: Reader, live: Live, on_damage: OnDamage | None) -> Iterator[tuple[int, Event]]:
    """The context that a transcript takes over from those that it goes on from, as events of its first frame."""
    generations = []
    parent = parent_of(tape) if live.compaction is None else None
    for _ in range(_PARENTS_MAX):
        if parent is None:
            break
        if parent.path is None:
            problem = f"the context lacks its beginning, which it inherits from {parent.id}."
            hint = "Import that transcript to a tape in the same folder."
            warnings.warn(f"{tape.path}: {problem} {hint}", TapeWarning, stacklevel=1)
            break
        with tapehead.open(parent.path) as older:
            live = find_live(older, parent.stop)
            generations.append([(0, event) for _, event in _live_events(older, live, on_damage)])
            parent = parent_of(older) if live.compaction is None else None
    return chain.from_iterable(reversed(generations))


def advance(state: Conversation, tape: Reader, start: int, stop: int, on_damage: OnDamage | None) -> Conversation:
    """Bring a state that has seen `start` frames up to `stop`."""
    if _has_links(tape, start, stop) and (not start or Branches(tape, start, stop).last_change >= start):
        return load(tape, stop, on_damage)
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


def check(tape: Reader, stop: int, on_damage: OnDamage | None, live: Live) -> str | None:
    """Report the damage that `load` would find, and return the dialect, without holding the messages."""
    state = Conversation()
    unread = frames.within(tape, live.spans, on_damage)
    for seq, event in chain(_setup(tape, live, on_damage), frames.events_in(tape, unread)):
        state.apply(seq, event)
        if state.dialect is not None:
            break
    for _ in unread:
        pass
    return state.dialect or dialect_of(tape, stop)


def find_live(tape: Reader, stop: int) -> Live:
    """Where the context of the first `stop` frames lies. It reads back no further than the last compaction keeps."""
    last, kind = _newest(tape, stop, [frames.COMPACT, *COMPACTION_KINDS, *frames.REWIND_KINDS, *LINK_KINDS])
    if last < 0:
        return Live([range(stop)])
    live = _after_rewinds(tape, stop)
    floor = live.spans[0].start
    if not (last >= floor if kind in LINK_KINDS else _has_links(tape, floor, last)):
        return live
    while True:  # each round starts at an earlier frame, so this ends at frame 0 at the latest
        branches = Branches(tape, floor, stop, margin=0)
        if branches.last_change < 0:
            return live
        floor, compaction = _last_compaction(tape, branches)
        if floor >= branches.start:
            spans, places = branches.spans(floor)
            return Live(spans or [range(stop, stop)], compaction, places, branches.last_change)


def _newest(tape: Reader, stop: int, kinds: list[str]) -> tuple[int, str]:
    """The number and kind of the last frame before `stop` that has one of these kinds, or -1."""
    for frame in tape.replay(0, stop, kinds=kinds, reverse=True, on_damage=skip_damage):
        return frame.seq, frame.kind
    return -1, ""


def _has_links(tape: Reader, start: int, stop: int) -> bool:
    return next(tape.replay(start, stop, kinds=list(LINK_KINDS), on_damage=skip_damage), None) is not None


def _last_compaction(tape: Reader, branches: Branches) -> tuple[int, Compaction | None]:
    """The frame from which the context starts, and the setup of the compaction that says so."""
    for seq, event in frames.backward(tape, 0, branches.stop, COMPACTION_KINDS | {frames.COMPACT}, skip_damage):
        if branches.is_taken_back(seq) or branches.is_replaced(seq) or seq in branches.subagents:
            continue
        if isinstance(event, Restart):
            return seq, None
        if isinstance(event, Compaction):
            return _kept_from(seq, event), Compaction(event.dialect, setup=event.setup)
    return 0, None


def _kept_from(seq: int, compaction: Compaction) -> int:
    return seq if compaction.keep_from is None else min(compaction.keep_from, seq)


def _after_rewinds(tape: Reader, stop: int) -> Live:
    """As `find_live`, but it follows only rewinds, and ignores what a transcript's own records take back."""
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
            floor = _kept_from(seq, event)
            compaction = Compaction(event.dialect, setup=event.setup)
            rewinds += frames.backward(tape, floor, seq, frozenset(), skip_damage)
            break
    spans = []
    for seq, event in rewinds:
        if isinstance(event, Rewind):
            spans.append(range(seq, stop))
            stop = event.to + 1
    spans.append(range(min(floor, stop), stop))
    return Live(spans[::-1], compaction)


def _live_events(tape: Reader, live: Live, on_damage: OnDamage | None) -> Iterator[tuple[int, Event]]:
    setup = _setup(tape, live, on_damage)
    events = frames.forward(tape, live.spans, on_damage)
    return chain(setup, sorted(events, key=lambda at: live.places.get(at[0], at[0])) if live.places else events)


def _setup(tape: Reader, live: Live, on_damage: OnDamage | None) -> list[tuple[int, Event]]:
    """The events that set the system prompt and the tools, from frames before the live ones."""
    stop, compaction = live.spans[0].start, live.compaction
    if compaction is None:
        return []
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
