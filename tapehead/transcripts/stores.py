"""Import files into a Store, a tape for each."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial

import xxhash

from tapehead import Store, TapeError
from tapehead.engine import PROJECT_STORE, OnError, StrPath, disk, files_under, prepare_store
from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.formats import REGISTERED, format_named
from tapehead.transcripts.importing import STDIN, Imported, OnBadLine, OnRead, open_source, record, writer_options
from tapehead.transcripts.merge import Rewritten
from tapehead.transcripts.origin import first_origin
from tapehead.transcripts.parts import PLAIN

NOT_RECALLED = 'is in no known transcript format, so recall will not see it. It is kept as plain jsonl, for "grep".'

_SUFFIX = re.compile(r"(\.(?:jsonl|ndjson|json|traj))?(\.(?:gz|zst))?$", re.IGNORECASE)


def _find_sources(paths: list[str], on_error: OnError) -> dict[str, bool]:
    """Each file, and whether it was named or only found in a folder by its suffix."""
    found: dict[str, bool] = {}
    for path in paths:
        if not disk.is_folder(path):
            found[path] = True
            continue
        for name in sorted(files_under(path, on_error)):
            if _suffix(name) and disk.is_file(name):
                found.setdefault(name, False)
    return found


def _is_other_json(path: str) -> bool:
    """Whether a file is a JSON document without messages, such as the settings that lie beside transcripts."""
    if _suffix(path) not in (".json", ".traj"):
        return False
    with open_source(path, None, None) as source:
        return source.origin.format == PLAIN


def _suffix(name: str) -> str:
    found = _SUFFIX.search(name)
    return (found[1] or "").lower() if found else ""


def import_all(
    sources: Iterable[StrPath],
    store: Store,
    *,
    format: str | None = None,
    lock_timeout: float = 0,
    on_bad_line: Callable[[str, int, str], object] | None = None,
    on_error: Callable[[BaseException, str], object] | None = None,
    on_found: Callable[[list[str]], object] | None = None,
    on_read: OnRead = None,
    on_done: Callable[[str, Imported | None], object] | None = None,
) -> list[Imported]:
    """Import files, and the JSONL and JSON files under folders, each as `import_into` does.

    With `on_error`, a file that fails is passed to it with its path, and the rest are still imported. `on_found` gets
    all the paths first. `on_done` gets each path and its result, which is None for a JSON file without messages.
    """
    paths = [os.fspath(source) for source in sources]
    found = _find_sources(paths, on_error and (lambda error: on_error(error, error.filename)))
    if not found:
        raise SourceError("no .jsonl, .ndjson, .json or .traj files", ", ".join(paths), hint="Check the path.")
    if on_found:
        on_found(list(found))
    results = []
    for path, named in found.items():
        result = None
        try:
            if named or not _is_other_json(path):
                tell = partial(on_bad_line, path) if on_bad_line else None
                result = import_into(
                    path, store, format=format, lock_timeout=lock_timeout, on_bad_line=tell, on_read=on_read
                )
                results.append(result)
        except (TapeError, OSError, MemoryError, RecursionError) as error:
            if on_error is None:
                raise
            on_error(error, path)
            continue
        if on_done:
            on_done(path, result)
    return results


def import_into(
    source: StrPath,
    store: Store,
    *,
    format: str | None = None,
    lock_timeout: float = 0,
    on_bad_line: OnBadLine = None,
    on_read: OnRead = None,
) -> Imported:
    """As `import_file`, to the tape whose key is the file's name without its suffixes.

    Where another file has that key, a hash of the path is added to it.
    """
    if source == STDIN:
        raise SourceError("has no name to give a tape in a store", "standard input", hint="Name the tape with -o.")
    if store.root.name == PROJECT_STORE:
        prepare_store(str(store.root))
    path = disk.real_path(os.fspath(source))
    name = os.path.basename(os.fspath(source))
    name = _SUFFIX.sub("", name) or name
    digest = xxhash.xxh3_64_hexdigest(os.fsencode(path))[:12]
    if f"{name}-{digest}" not in store:
        name = _session_key(path, name, store) or name
    own_key = f"{name}-{digest}"
    if own_key not in store:
        with (
            open_source(source, format, on_read) as opened,
            store.open(name, "a", **writer_options(opened, lock_timeout)) as writer,
        ):
            owner = first_origin(writer)
            if owner and owner.source == path:
                return record(opened, writer, on_bad_line)
            # A file that was moved or compressed goes on with its tape, if it has all that the tape has.
            if owner and owner.format == opened.origin.format and not disk.exists(disk.real_path(owner.source)):
                try:
                    return record(opened, writer, on_bad_line, may_rewrite=False)
                except Rewritten:
                    pass
    with (
        open_source(source, format, None) as opened,
        store.open(own_key, "a", **writer_options(opened, lock_timeout)) as writer,
    ):
        return record(opened, writer, on_bad_line)


def _session_key(path: str, name: str, store: Store) -> str:
    """The session's id, if every file of its format has this name and the file has no tape under that name yet."""
    if not disk.is_file(path) or all(format.file_name != name for format in REGISTERED.values()):
        return ""
    if name in store:
        with store.open(name) as tape:
            if (owner := first_origin(tape)) and owner.source == path:
                return ""
    with open_source(path, None, None) as source:
        format = format_named(source.origin.format)
        found = (format.session(each, name).id for each in source.first_records if format.file_name == name)
        return next(filter(None, found), "")
