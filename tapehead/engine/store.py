"""A folder of tapes, each under a key."""

import os
import re
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from tapehead.engine import claim, disk, opening
from tapehead.engine.labels import read_label
from tapehead.engine.options import WriterOptions
from tapehead.engine.reader import Reader
from tapehead.engine.writer import Writer
from tapehead.errors import TapeError
from tapehead.format.kinds import KEY_FIELD

_SUFFIX = ".tape"
_STEM_SIZE_MAX = 200
# Capitals and all that is not ASCII are escaped, since file systems fold case and normalise Unicode.
_UNSAFE = re.compile(rb"[^a-z0-9_.-]|\A[.-]")
_ESCAPE = re.compile(rb"%([0-9a-f]{2})")


class Store:
    """A key is any non-empty string. The folder is made by the first write. Threads may share a Store."""

    def __init__(self, root: disk.StrPath) -> None:
        self.root = Path(disk.absolute(claim.local_name(root)))

    def __repr__(self) -> str:
        return f"Store({str(self.root)!r})"

    def __contains__(self, key: str) -> bool:
        return disk.exists(str(self.path(key)))

    def path(self, key: str) -> Path:
        return self.root / (_stem(key) + _SUFFIX)

    @overload
    def open(self, key: str, mode: Literal["r"] = "r") -> Reader: ...
    @overload
    def open(self, key: str, mode: Literal["a", "x"], **options: Unpack[WriterOptions]) -> Writer: ...
    def open(self, key: str, mode: Any = "r", **options: Unpack[WriterOptions]) -> Reader:
        path = self.path(key)
        if mode in ("a", "x"):
            disk.make_folder(str(self.root))
            if "~" in path.name:  # the name cannot give the key back, so the label does
                options["meta"] = {**(options.get("meta") or {}), KEY_FIELD: key}
        tape: Reader = opening.open(path, mode, **options)
        return tape

    def keys(self) -> list[str]:
        """In order. Files that no key names are left out."""
        stems = [name.removesuffix(_SUFFIX) for name in disk.list_files(str(self.root)) if name.endswith(_SUFFIX)]
        return sorted(key for stem in stems if (key := self._key(stem)) and _stem(key) == stem)

    def delete(self, key: str, *, lock_timeout: float = 0) -> bool:
        """Remove the tape's file, and say whether there was one. Raises TapeLockedError if it has a writer."""
        path = str(self.path(key))
        try:
            file = claim.existing(path, lock_timeout)
        except FileNotFoundError:
            return False
        try:
            disk.remove(path)
            disk.sync_name(path)
        finally:
            file.close()
        return True

    def _key(self, stem: str) -> str | None:
        try:
            if "~" not in stem:
                raw = _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()), os.fsencode(stem))
                return raw.decode(errors="surrogatepass")
            file = disk.open_to_read(str(self.root / (stem + _SUFFIX)))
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
