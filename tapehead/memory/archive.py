"""Questions about all the sessions that were kept: which there are, and what they used. See docs/archive.md."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from tapehead import TapeWarning
from tapehead.engine import PROJECT_STORE, StrPath, disk, find_tapes, index_path, is_url
from tapehead.memory import index
from tapehead.memory.home import MEMORIES, Progress, no_progress, tapes
from tapehead.memory.item import RefusedError
from tapehead.memory.listing import Listing
from tapehead.memory.location import find_home

T = TypeVar("T")
Paths: TypeAlias = StrPath | Iterable[StrPath] | None
Warn: TypeAlias = Callable[[str], object]


class Total(NamedTuple):
    """The tokens of a day, a model or a session. No token is in two of the counts."""

    group: str
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost: float | None  # in US dollars, of the models whose price is known


def sessions(
    paths: Paths = None,
    *,
    since: float | None = None,
    until: float | None = None,
    file: StrPath | None = None,
    on_warning: Warn | None = None,
    progress: Progress = no_progress,
) -> list[Listing]:
    """The sessions in stores, folders or tapes, newest first, each followed by its subagents.

    `paths` defaults to the store that the commands use. `since` and `until` keep the sessions that were at work
    in that time, and `file` those that changed that file. A subagent that is kept keeps its parent too.
    """
    warn = on_warning or partial(warnings.warn, category=TapeWarning)
    found = [each for part in _ask(_sources(paths), index.Catalog.listings, warn, progress) for each in part]
    found.sort(key=attrgetter("end", "tape"), reverse=True)
    changed = _changed(os.fspath(file)) if file is not None else lambda _: True

    def is_wanted(listing: Listing) -> bool:
        in_time = (since is None or listing.end >= since) and (until is None or listing.start < until)
        return in_time and changed(listing)

    parents = {listing.id for listing in found if listing.parent is None}
    children: dict[str, list[Listing]] = {}
    for listing in filter(is_wanted, found):
        if listing.parent in parents:
            children.setdefault(listing.parent, []).append(listing)
    ordered = []
    for listing in found:
        if listing.parent not in parents and (listing.id in children or is_wanted(listing)):
            ordered += [listing, *children.pop(listing.id, ())]
    return ordered


def usage(
    paths: Paths = None,
    *,
    by: Literal["day", "model", "session"] = "day",
    on_warning: Warn | None = None,
    progress: Progress = no_progress,
) -> list[Total]:
    """Total the tokens by local day, by model or by session. A response that several tapes hold counts once."""
    if by not in index.GROUPS:
        raise ValueError(f"by must be one of {', '.join(index.GROUPS)}, not {by!r}")
    warn = on_warning or partial(warnings.warn, category=TapeWarning)

    def total(catalog: index.Catalog) -> list[Total]:
        catalog.price(progress)
        totals = [Total(*row) for row in catalog.totals(by)]
        if unpriced := catalog.unpriced():
            warn(f"the cost leaves out what has no known price: {', '.join(m or 'no model' for m in unpriced)}.")
        return totals

    def priced_summaries(catalog: index.Catalog) -> list[tuple[str, index.TapeSummary]]:
        catalog.price(progress)
        return list(catalog.summaries())

    def merged(catalog: index.Catalog) -> list[Total]:
        for summaries in _ask(sources, priced_summaries, warn, progress):
            for path, summary in summaries:
                catalog.put(path, summary)
        return total(catalog)

    if len(sources := _sources(paths)) == 1:
        return next(_ask(sources, total, warn, progress))
    return index.use_catalog(None, merged)


def _changed(file: str) -> Callable[[Listing], bool]:
    """A test of whether a session changed the file. A relative path counts from here, and from the session's folder."""
    here = {os.path.abspath(file), disk.real_path(file)}
    return lambda listing: any(
        path in listing.files for path in (*here, os.path.normpath(os.path.join(listing.folder or "", file)))
    )


def path_list(paths: Paths) -> list[str]:
    """None stands for the store that the commands use."""
    if paths is None:
        return [find_home()]
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def is_store(folder: str) -> bool:
    """Whether recall searches this folder, here or elsewhere."""
    if os.path.basename(os.path.abspath(folder)) == PROJECT_STORE or disk.is_file(index_path(folder)):
        return True
    return disk.real_path(folder) == disk.real_path(find_home())


def tapes_at(path: str) -> list[str]:
    """The tapes at a path that is no store. Finding none is an error, since an empty answer would hide a wrong path."""
    found = find_tapes(path)
    if not found or not (is_url(path) or disk.exists(found[0])):
        raise RefusedError("no *.tape files here.", path, hint="Check the path.")
    return found


def _sources(paths: Paths) -> list[str | list[str]]:
    """The stores, which keep an index, and one list of all the other tapes."""
    if paths is None and not disk.is_folder(find_home()):
        return []
    stores, others = {}, []
    for path in path_list(paths):
        if disk.is_folder(path) and is_store(path):
            stores[disk.real_path(path)] = os.path.abspath(path)
        else:
            others += tapes_at(path)
    inside = tuple(os.path.join(real, "") for real in stores)
    loose = {real: path for path in others if not (real := disk.real_path(path)).startswith(inside)}
    return [*stores.values(), *([list(loose.values())] if loose else [])]


def _ask(
    sources: list[str | list[str]], work: Callable[[index.Catalog], T], warn: Warn, progress: Progress
) -> Iterator[T]:
    """Run `work` on each source's catalog, once that is up to date."""

    def updated(source: str | list[str], catalog: index.Catalog) -> T:
        if isinstance(source, str):
            catalog.update((tape for tape in tapes(source) if tape[0] != MEMORIES), progress)
        else:
            catalog.update(((path, None) for path in source), progress)
        catalog.report(warn)
        return work(catalog)

    for source in sources:
        yield index.use_catalog(source if isinstance(source, str) else None, partial(updated, source))
