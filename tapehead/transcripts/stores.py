"""Import files into a Store, a tape for each."""

import glob
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import xxhash
from msgspec.structs import asdict, replace

from tapehead import Store, TapeError, Writer
from tapehead.engine import PROJECT_STORE, OnError, StrPath, disk, files_under, key_in_name, prepare_store
from tapehead.errors import OF_ONE_FILE
from tapehead.format import encodable, jsontext
from tapehead.transcripts import side_files
from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.finding import related
from tapehead.transcripts.formats import REGISTERED, SessionInfo, format_named
from tapehead.transcripts.importing import (
    STDIN,
    Imported,
    OnBadLine,
    OnRead,
    Source,
    open_source,
    record,
    writer_options,
)
from tapehead.transcripts.merge import Rewritten, Shorter, append_reserved
from tapehead.transcripts.notes import read_note, write_note
from tapehead.transcripts.origin import SUFFIX, first_origin, key_of, origin
from tapehead.transcripts.parts import PLAIN, SOURCE
from tapehead.transcripts.reading import session_in, session_of

NOT_RECALLED = 'is in no known transcript format, so recall will not see it. It is kept as plain jsonl, for "grep".'

_ID_SIZE_MIN = 32  # a shorter id may be that of another session too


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
    found = SUFFIX.search(name)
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
    with_related: bool = True,
) -> list[Imported]:
    """Import files, and the JSONL and JSON files under folders, each as `import_into` does.

    With `on_error`, a file that fails is passed to it with its path, and the rest are still imported. `on_found` gets
    all the paths first. `on_done` gets each path and its result, which is None for a JSON file without messages.
    `with_related` adds the transcripts of a named file's subagents, and those whose beginnings it inherits.
    """
    paths = [os.fspath(source) for source in sources]
    found = _find_sources(paths, on_error and (lambda error: on_error(error, error.filename)))
    if not found:
        raise SourceError("no .jsonl, .ndjson, .json or .traj files", ", ".join(paths), hint="Check the path.")
    if on_found:
        on_found(list(found))
    results, todo = [], list(found)
    for path in todo:
        result, named = None, found[path]
        try:
            if named or not _is_other_json(path):
                tell = partial(on_bad_line, path) if on_bad_line else None
                result = import_into(
                    path, store, format=format, lock_timeout=lock_timeout, on_bad_line=tell, on_read=on_read
                )
                results.append(result)
                if named and with_related and disk.is_file(path):
                    for other in related(path, format_named(result.format)):
                        if other not in found:
                            found[other] = False
                            todo.append(other)
        except OF_ONE_FILE as error:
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

    Where another file has that key, a hash of the path is added to it. A session whose file has been moved, renamed
    or compressed goes on with its tape.
    """
    result = import_lines(
        source, store, format=format, lock_timeout=lock_timeout, on_bad_line=on_bad_line, on_read=on_read
    )
    side_files.keep(os.fspath(source), result.tape, format_named(result.format), lock_timeout)
    return result


def import_lines(
    source: StrPath,
    store: Store,
    *,
    format: str | None = None,
    lock_timeout: float = 0,
    on_bad_line: OnBadLine = None,
    on_read: OnRead = None,
) -> Imported:
    """As `import_into`, but without the side files."""
    if source == STDIN:
        raise SourceError("has no name to give a tape in a store", "standard input", hint="Name the tape with -o.")
    if store.root.name == PROJECT_STORE:
        prepare_store(str(store.root))
    path = disk.real_path(os.fspath(source))
    name = key_of(os.fspath(source))
    digest = xxhash.xxh3_64_hexdigest(os.fsencode(path))[:12]
    if f"{name}-{digest}" not in store:
        name = _session_key(path, name, store) or name
    key, is_rewritten = f"{name}-{digest}", False
    if key not in store:
        # Try the tape with the plain name, or the one that this session had under another name.
        with open_source(source, format, on_read) as opened:
            own_format = format_named(opened.origin.format)
            session = session_in(((own_format, each) for each in opened.first_records), name, path)
            tried = name if name in store else _key_before_renaming(session, name, store)
            with store.open(tried, "a", **writer_options(opened, lock_timeout)) as writer:
                owner = origin(writer)
                if owner and owner.source == path:  # the tape is new, or is this file's
                    return record(opened, writer, on_bad_line)
                # The tape is another file's. This file takes it over if it is that one, moved or copied.
                is_gone = owner is not None and not disk.exists(disk.real_path(owner.source))
                other = session_of(writer, tried)
                is_same = len(session.id) >= _ID_SIZE_MIN and (session.id, session.own) == (other.id, other.own)
                if owner and owner.format == opened.origin.format and (is_gone or is_same):
                    try:
                        return _record_moved(opened, writer, on_bad_line)
                    except Shorter:
                        if is_same:  # an older copy, which has nothing to add
                            return Imported(opened.stream.name, os.fspath(writer.path), owner.format)
                    except Rewritten:
                        is_rewritten = is_same and is_gone and tried == name
        # The file must be read again from its start: as a new version on that tape, or for a tape of its own.
        if is_rewritten or tried != name:
            key = name
        on_read = None  # the first reading has been counted
    with (
        open_source(source, format, on_read) as opened,
        store.open(key, "a", **writer_options(opened, lock_timeout)) as writer,
    ):
        if is_rewritten:
            return _record_moved(opened, writer, on_bad_line, may_rewrite=True)
        return record(opened, writer, on_bad_line)


def _record_moved(source: Source, writer: Writer, on_bad_line: OnBadLine, *, may_rewrite: bool = False) -> Imported:
    """The file that has added to a tape is its source from then on."""
    result = record(source, writer, on_bad_line, may_rewrite=may_rewrite)
    if result.added and (before := origin(writer)):
        moved = replace(before, source=source.origin.source)
        append_reserved(writer, SOURCE, jsontext.dumps(asdict(moved)), writer[-1].time)
    return result


def _key_before_renaming(session: SessionInfo, name: str, store: Store) -> str:
    """The key of this session's tape, if the file that it came from had another name. Or else `name`."""
    if len(session.id) < _ID_SIZE_MIN or session.subagent:
        return name
    noted = read_note(store, session.id).decode(errors="replace")
    keys = [session.id, noted]
    if session.id not in name and not noted:
        # A harness's own names hold the id. Under any other name, only a note can lead to the tape again.
        found = disk.matching(os.path.join(glob.escape(str(store.root)), f"*{glob.escape(session.id)}.tape"))
        harness_keys = [key_in_name(path) for path in reversed(found)]
        write_note(store, session.id, encodable(harness_keys[0] if harness_keys else name).encode())
        keys += harness_keys
    for key in filter(None, keys):
        with suppress(TapeError, OSError), store.open(key) as tape:
            if origin(tape):
                return key
    return name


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
        found = (format.session(each, name).id for each in source.first_records[:1] if format.file_name == name)
        return next(filter(None, found), "")
