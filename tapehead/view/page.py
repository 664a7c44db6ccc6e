"""The page of one tape."""

import os
from contextlib import suppress

import msgspec

from tapehead import Reader
from tapehead.engine import OnDamage, is_url
from tapehead.messages import CallKey
from tapehead.session import responses
from tapehead.transcripts import SessionInfo, first_origin, key_of, session_of, skip_damage, title_of
from tapehead.view.collecting import collect
from tapehead.view.document import document
from tapehead.view.entries import Entry, brief, shown
from tapehead.view.losses import describe_voids
from tapehead.view.overview import Overview, overview_of

_SCRIPTS = ("elements", "folds", "parts", "entries", "overview", "search", "timeline", "list", "address", "page")


class Relatives(msgspec.Struct):
    """The pages in its folder that a page links to."""

    index: str
    parent: str = ""  # with the place of the call that started this subagent
    subagents: list[tuple[str, str, CallKey | None]] = []  # each one's page, its title, and its call if that is known


class Page(msgspec.Struct):
    """All that the page's script knows."""

    name: str
    title: str
    id: str
    format: str
    folder: str
    branch: str
    frames: int
    start: int
    stop: int
    state: str
    left_out: int
    voids: str
    relatives: Relatives | None
    overview: Overview
    entries: list[Entry]

    def html(self) -> bytes:
        return document(self.name, "page.html", (f"{name}.js" for name in _SCRIPTS), self)


def render(
    tape: Reader, start: int = 0, stop: int | None = None, *, raw: bool = False, on_damage: OnDamage | None = None
) -> bytes:
    """The page for the frames `start` to `stop`. With `raw`, a session shows as frames too.

    Damage is shown where it is, and also goes to `on_damage`.
    """
    return read_page(tape, range(len(tape))[start:stop], raw, on_damage).html()


def read_page(
    tape: Reader, numbers: range, raw: bool, on_damage: OnDamage | None, relatives: Relatives | None = None
) -> Page:
    session = session_in(tape)
    found = collect(tape, numbers, raw, on_damage, session.folder)
    for page, title, key in relatives.subagents if relatives else ():
        if key in found.calls:
            found.calls[key].links.append((page, title))
    used = [each for each in responses(tape, skip_damage) if each.seq in numbers] if found.format else []
    overview = overview_of(found.entries, used)
    # A transcript that holds only side records, such as summaries, has no times. Nor have chat messages.
    has_no_turns = not found.format and not raw and len(numbers) == len(tape) and _is_transcript(tape)
    if (has_no_turns or found.format == "openai-chat") and overview.span and overview.span.start >= tape.label.created:
        overview.span = None  # these are the times of the import
        for entry in found.entries:
            entry.time = (entry.result or entry).time = None
    return Page(
        name=shown(name_of(tape.path)),
        title=brief(title_of(tape)) if found.format else "",
        id=tape.label.id,
        format=found.format,
        folder=shown(session.folder),
        branch=shown(session.branch),
        frames=len(tape),
        start=numbers.start,
        stop=numbers.stop,
        state="being written" if tape.writing else "closed" if tape.was_closed else "not closed",
        left_out=found.left_out,
        voids=describe_voids(tape),
        relatives=relatives,
        overview=overview,
        entries=found.entries,
    )


def _is_transcript(tape: Reader) -> bool:
    origin = first_origin(tape)
    return origin is not None and origin.format != "jsonl"


def name_of(path: str) -> str:
    """A URL's query may hold a credential."""
    return os.path.basename((path.partition("?")[0] if is_url(path) else path).rstrip("/"))


def source_name(tape: Reader) -> str:
    """The name that the harness gave to the transcript, or else the tape's own, without suffixes."""
    origin = first_origin(tape)
    return key_of(origin.source) if origin and origin.source != "-" else name_of(tape.path).removesuffix(".tape")


def session_in(tape: Reader) -> SessionInfo:
    # The heading can do without a frame that is too large to parse. If the page needs that frame, the error names it.
    with suppress(MemoryError):
        return session_of(tape, source_name(tape))
    return SessionInfo()
