"""Sort all of the user's transcripts by the store in which the hook would have kept each."""

import os
from collections.abc import Callable, Iterable
from functools import cache

from tapehead import Store, TapeError, transcripts
from tapehead.errors import OF_ONE_FILE
from tapehead.memory.location import Place, named_home, place_for, stores


def sort_transcripts(
    paths: Iterable[str], on_error: Callable[[BaseException, str], object], *, by_project: bool = False
) -> dict[Place, list[str]]:
    """The transcripts for each store. Nothing is made. `by_project` disregards the store that the environment names."""
    if not by_project and (named := named_home()):
        return {Place(named): list(paths)}
    here, place_of, found = os.getcwd(), cache(place_for), []
    known = {root: Store(root) for root in stores()}
    for path in paths:
        try:
            format, session = transcripts.look_at(path)
            is_restored = transcripts.is_placed_for(path, format, session, here)
            place = place_of(here if is_restored else session.folder)
            if place.lost is not None and (key := transcripts.usual_key(path, format, session)):
                # The hook may have kept it before the project moved, or before its worktree was removed.
                place = next((Place(root) for root in known if root != place.root and key in known[root]), place)
            found.append((path, format, session, place))
        except OF_ONE_FILE as error:
            on_error(error, path)
    of_session = {session.id: place for _, _, session, place in found if session.id and not session.subagent}
    places: dict[Place, list[str]] = {}
    for path, format, session, own in found:
        place = of_session.get(session.id, own) if session.subagent else own
        places.setdefault(place, []).append(path)
        if of_session.get(session.forked_from, place) != place:  # a fork may need its parent's tape beside it
            try:
                places[place] += transcripts.related(path, format)
            except (TapeError, OSError) as error:
                on_error(error, path)
    return places
