"""The pages of many tapes in one folder: their names, the links between them, and their index."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from operator import itemgetter

import msgspec

import tapehead
from tapehead import Reader
from tapehead.engine import OnDamage
from tapehead.errors import OF_ONE_FILE
from tapehead.transcripts import skip_damage
from tapehead.view import subagents
from tapehead.view.document import document
from tapehead.view.entries import brief, shown
from tapehead.view.overview import Ending, Span
from tapehead.view.page import Page, Relatives, name_of, read_page, session_in, source_name

INDEX = "index.html"

_STEM_SIZE_MAX = 100
_LOSSES = ("damage", "lost", "torn")


class _Row(msgspec.Struct, omit_defaults=True):
    """A tape in the index."""

    page: str
    name: str
    parent: str = ""  # the page of the session that started it
    title: str = ""
    problem: str = ""  # why its page shows nothing
    format: str = ""
    folder: str = ""
    frames: int = 0
    span: Span | None = None
    ending: Ending | None = None
    files: int = 0
    failures: int = 0
    tokens: int = 0
    has_losses: bool = False


class Folder:
    """Makes a page for each of some tapes, one at a time, and then the index of those that it has made.

    A tape that cannot be read gets no links. Whoever asks for its page meets the error.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.names = _page_names(paths)
        self._relatives = {name: Relatives(INDEX) for name in self.names.values()}
        self._parents: dict[str, str] = {}
        self._rows: dict[str, _Row] = {}
        for family in _families(paths):
            self._link(family)

    def page(self, path: str, tape: Reader, raw: bool, on_damage: OnDamage | None) -> bytes:
        name = self.names[path]
        page = read_page(tape, range(len(tape)), raw, on_damage, self._relatives[name])
        self._rows[name] = _row(name, self._parents.get(name, ""), page)
        return page.html()

    def problem_page(self, path: str, problem: str) -> bytes:
        """Stands for a page that could not be made, since others may link to it."""
        name = self.names[path]
        row = _Row(name, shown(name_of(path)), self._parents.get(name, ""), problem=shown(problem))
        self._rows[name] = row
        return _listing(row.name, [row], INDEX)

    def index(self) -> bytes:
        return _listing("Sessions", list(self._rows.values()), "")

    def _link(self, family: dict[str, set[str]]) -> None:
        """`family` has the tapes of one session, each subagent's with its ids."""
        starts, children, roots = [], [], []
        for path, ids in family.items():
            with suppress(*OF_ONE_FILE), tapehead.open(path) as tape:
                request, found = subagents.survey(tape, name := self.names[path])
                starts += found
                if ids:
                    began = next((frame.time for frame in tape.replay(on_damage=skip_damage)), 0)
                    children.append((began, subagents.Subagent(name, ids, request)))
                else:
                    roots.append(name)
        children.sort(key=itemgetter(0))
        for child, start in subagents.match((child for _, child in children), starts):
            if parent := start.page if start else next(iter(roots), ""):
                title = brief((start and start.description) or child.request, 80) or child.page.removesuffix(".html")
                self._parents[child.page] = parent
                self._relatives[parent].subagents.append((child.page, title, start.call if start else None))
                self._relatives[child.page].parent = f"{parent}#subagent={child.page}"


def _page_names(paths: Sequence[str]) -> dict[str, str]:
    """Names that need no quoting in a link, and differ even on a disk that ignores case."""
    names, taken, numbers = {}, {INDEX}, dict[str, Iterator[int]]()
    for path in paths:
        stem = re.sub(r"[^A-Za-z0-9_.-]+", "-", name_of(path).removesuffix(".tape"))[:_STEM_SIZE_MAX].strip(".-")
        stem = stem or "tape"
        numbered = (f"{stem}-{n}.html" for n in numbers.setdefault(stem.lower(), count(2)))
        names[path] = next(name for name in chain([f"{stem}.html"], numbered) if name.lower() not in taken)
        taken.add(names[path].lower())
    return names


def _families(paths: Sequence[str]) -> list[dict[str, set[str]]]:
    """The tapes of each session that has subagents. A Codex subagent may name another one as its session."""
    found = []
    for path in paths:
        with suppress(*OF_ONE_FILE), tapehead.open(path) as tape:
            if (session := session_in(tape)).id:
                name = source_name(tape)
                ids = {session.own, name, name.removeprefix("agent-"), *subagents.agents_named(tape, 0)}
                found.append((path, session, ids - {""} if session.subagent else set()))
    above = {session.own: session.id for _, session, ids in found if ids and session.own}
    families: dict[str, dict[str, set[str]]] = {}
    for path, session, ids in found:
        root, seen = session.id, set()
        while root in above and root not in seen:
            seen.add(root)
            root = above[root]
        families.setdefault(root, {})[path] = ids
    return [family for family in families.values() if len(family) > 1 and any(family.values())]


def _row(name: str, parent: str, page: Page) -> _Row:
    overview = page.overview
    request = next((entry.brief for entry in page.entries if entry.id in overview.requests[:1]), "")
    notice = next((entry.brief for entry in page.entries if entry.type == "notice" and parent), "")
    return _Row(
        name,
        page.name,
        parent,
        title=page.title or request or notice,
        format=page.format,
        folder=page.folder,
        frames=page.frames,
        span=overview.span,
        ending=overview.ending,
        files=len(overview.files),
        failures=len(overview.failures),
        tokens=sum(overview.tokens.counts.values()) if overview.tokens else 0,
        has_losses=bool(page.voids) or any(entry.type in _LOSSES for entry in page.entries),
    )


def _listing(title: str, rows: list[_Row], index: str) -> bytes:
    return document(title, "index.html", ("elements.js", "index.js"), {"rows": rows, "index": index})
