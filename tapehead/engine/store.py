"""A folder of tapes, each under a key."""

import os
import re
from pathlib import Path
from typing import Any, Literal, Unpack, overload
from urllib.parse import unquote

from tapehead.engine import claim, disk, opening
from tapehead.engine.labels import open_source, read_label
from tapehead.engine.options import WriterOptions
from tapehead.engine.reader import Reader
from tapehead.engine.writer import Writer
from tapehead.errors import TapeError
from tapehead.format.kinds import KEY_FIELD

MEMORIES = "memory/memories.tape"  # in a folder, where no key of a Store can name it

_SUFFIX = ".tape"
_STEM_SIZE_MAX = 200
# Capitals and all that is not ASCII are escaped, since file systems fold case and normalise Unicode.
_UNSAFE = re.compile(rb"[^a-z0-9_.-]|\A[.-]")
_ESCAPE = re.compile(rb"%([0-9a-f]{2})")


class Store:
    """A key is any non-empty string. The folder is made by the first write. Threads may share a Store."""

    def __init__(self, root: disk.StrPath, *, mirror: disk.StrPath | None = None) -> None:
        """With a `mirror`, opening a tape first fetches what the mirror has, and each sync sends it the new frames."""
        self.root = Path(disk.absolute(claim.local_name(root)))
        self.mirror: str | None = None
        if mirror is not None:
            from tapehead.engine.mirror import open_objects

            self.mirror = open_objects(mirror).root

    def __repr__(self) -> str:
        return f"Store({str(self.root)!r})"

    def __contains__(self, key: str) -> bool:
        path = self.path(key)
        if (is_local := disk.exists(str(path))) or self.mirror is None:
            return is_local
        from tapehead.engine.mirror import Copy, open_objects

        return Copy(open_objects(self.mirror), path.name).is_live()

    def path(self, key: str) -> Path:
        return self.root / (_stem(key) + _SUFFIX)

    @overload
    def open(self, key: str, mode: Literal["r"] = "r") -> Reader: ...
    @overload
    def open(self, key: str, mode: Literal["a", "x"], **options: Unpack[WriterOptions]) -> Writer: ...
    def open(self, key: str, mode: Any = "r", **options: Unpack[WriterOptions]) -> Reader:
        path = self.path(key)
        if mode in ("a", "x"):
            self._prepare(key, options)
        elif self.mirror is not None:
            from tapehead.engine.shipping import catch_up_to_read

            catch_up_to_read(str(path), self.mirror)
        tape: Reader = opening.open(path, mode, **options)
        return tape

    def _prepare(self, key: str, options: WriterOptions) -> None:
        """Make the folder, and add to a writer's options what makes its tape one of this store's."""
        if "~" in self.path(key).name:  # a long key is hashed in the name, so the label must hold it
            options["meta"] = {**(options.get("meta") or {}), KEY_FIELD: key}
        if self.mirror is not None:
            options.setdefault("mirror", self.mirror)
        disk.make_folder(str(self.root))

    def keys(self) -> list[str]:
        """In order. Files that no key names are left out."""
        paths = {name: str(self.root / name) for name in disk.list_files(str(self.root))}
        if self.mirror is not None:
            from tapehead.engine.mirror import list_copies, open_objects

            copies = list_copies(open_objects(self.mirror))
            paths = {name: copy.path for name, copy in copies.items() if copy.is_live()} | paths
        stems = {name.removesuffix(_SUFFIX): path for name, path in paths.items() if name.endswith(_SUFFIX)}
        return sorted(key for stem, path in stems.items() if (key := _key(stem, path)) and _stem(key) == stem)

    def delete(self, key: str, *, lock_timeout: float = 0) -> bool:
        """Remove the tape's file, and say whether there was one. Raises TapeLockedError if it has a writer.

        With a mirror, it is removed from there too.
        """
        from tapehead.engine.shipping import remove_both

        return remove_both(str(self.path(key)), self.mirror, lock_timeout)


def key_in_name(path: str) -> str:
    """The key that a tape's name spells, in a store or not. Of a key too long for a name, only the label has all."""
    return unquote(os.path.basename(path).removesuffix(_SUFFIX))


def _key(stem: str, path: str) -> str | None:
    try:
        if "~" not in stem:
            raw = _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()), os.fsencode(stem))
            return raw.decode(errors="surrogatepass")
        file = open_source(path)
        try:
            key = read_label(file).meta.get(KEY_FIELD)
        finally:
            file.close()
    except (UnicodeDecodeError, TapeError, FileNotFoundError):
        return None
    return key if isinstance(key, str) else None


def _stem(key: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {type(key).__name__}")
    if not key:
        raise ValueError("a key must not be empty")
    raw = key.encode(errors="surrogatepass")
    stem = _UNSAFE.sub(lambda match: b"%%%02x" % match[0][0], raw).decode()
    if len(stem) <= _STEM_SIZE_MAX:
        return stem
    import hashlib

    return f"{stem[:100]}~{hashlib.sha256(raw).hexdigest()}"
