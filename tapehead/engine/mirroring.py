"""`tapehead.push`, `pull` and `rm`. Their code is loaded on first use, so that importing tapehead stays quick."""

from collections.abc import Iterable
from datetime import timedelta

from tapehead.engine.disk import StrPath
from tapehead.engine.results import TapeResult


def push(paths: StrPath | Iterable[StrPath], mirror: StrPath, *, replace: bool = False) -> list[TapeResult]:
    """Ship what the mirror lacks of each tape, or of every `*.tape` under a folder.

    With `replace`, a tape that was scrubbed or packed takes the place of its old bytes.
    """
    from tapehead.engine.shipping import push_each

    return list(push_each(paths, mirror, replace=replace))


def pull(mirror: StrPath, folder: StrPath) -> list[TapeResult]:
    """Make, extend or heal a local tape under `folder` for each tape in the mirror."""
    from tapehead.engine.shipping import pull_each

    return list(pull_each(mirror, folder))


def rm(
    paths: StrPath | Iterable[StrPath],
    *,
    older_than: float | timedelta | None = None,
    mirror: StrPath | None = None,
    dry_run: bool = False,
) -> list[TapeResult]:
    """Remove tapes, or every `*.tape` under a folder, with their traces in a search index and their copies in `mirror`.

    With `older_than`, in seconds, a tape goes only if its last frame is older, and the memories' tape stays.
    """
    from tapehead.engine.removal import remove_each

    seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
    return list(remove_each(paths, seconds, mirror, dry_run))
