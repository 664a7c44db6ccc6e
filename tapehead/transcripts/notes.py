"""Small files in a store that spare a later import some work. Any of them may be lost or torn."""

import os
from contextlib import suppress

import xxhash

from tapehead import Store
from tapehead.engine import disk

_FOLDER = ".sources"  # a store ignores the names that start with a dot


def read_note(store: Store, subject: str) -> bytes:
    with suppress(OSError):
        return disk.read_file(_path(store, subject))
    return b""


def write_note(store: Store, subject: str, data: bytes) -> None:
    with suppress(OSError):
        disk.make_folder(os.path.dirname(path := _path(store, subject)))
        with disk.open_file(path, "wb") as file:
            file.write(data)


def _path(store: Store, subject: str) -> str:
    return os.path.join(store.root, _FOLDER, xxhash.xxh3_128_hexdigest(subject.encode(errors="surrogatepass")))
