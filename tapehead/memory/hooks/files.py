"""Edits to a harness's files. All else in a file stays, and none is written until all have been parsed."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tapehead.engine import disk, replacing
from tapehead.format import BOM, jsontext
from tapehead.memory.item import RefusedError


class Edits:
    def __init__(self) -> None:
        self._new: dict[str, bytes | None] = {}

    def read(self, path: str) -> bytes:
        return (self._new[path] or b"") if path in self._new else _read(path)

    def put(self, path: str, data: bytes | None) -> None:
        """None deletes the file."""
        if (data or b"") != self.read(path):
            self._new[path] = data

    @contextmanager
    def json(self, path: str, *, keep_empty: bool = False) -> Iterator[dict[str, Any]]:
        """A file's object, to be changed in place."""
        data = self.read(path)
        with parsing(path, "JSON"):
            yield (settings := parse_json(data))
        if settings != parse_json(data):
            self.put(path, _dump(settings, data) if settings or keep_empty else None)

    def save(self) -> bool:
        """Says whether anything changed."""
        changed = {path: data for path, data in self._new.items() if (data or b"") != _read(path)}
        for path, data in changed.items():
            if data is None and not disk.is_link(path):
                disk.remove(path)
            else:  # through a link, as dotfiles often are
                _replace(disk.real_path(path), data or (b"{}\n" if path.endswith(".json") else b""))
        return bool(changed)


@contextmanager
def parsing(path: str, language: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise RefusedError(
            f"cannot be parsed as {language} settings ({error}).",
            path,
            hint="It is unchanged; correct it and try again.",
        ) from None


def parse_json(data: bytes) -> dict[str, Any]:
    text = data.decode("utf-8-sig")
    settings = jsontext.loads_whole(text) if text.strip() else {}
    if not isinstance(settings, dict):
        raise ValueError("it is not an object")
    return settings


@contextmanager
def member(parent: dict[str, Any], key: str, kind: type) -> Iterator[Any]:
    """An object or list within the settings. It is made if it is needed, and goes if it is emptied."""
    value = parent.get(key, kind())
    if not isinstance(value, kind):
        raise ValueError(f'"{key}" is not {"an object" if kind is dict else "a list"}')
    had_any = bool(value)
    yield value
    if value:
        parent[key] = value
    elif had_any:
        del parent[key]


def _read(path: str) -> bytes:
    try:
        return disk.read_file(path)
    except FileNotFoundError:
        return b""


def _dump(settings: dict[str, Any], before: bytes) -> bytes:
    """In the file's own indentation, line ends and byte order mark."""
    indent = re.search(rb'\n([ \t]+)"', before)
    text = jsontext.dumps_indented(settings, indent[1].decode() if indent else "  ") + "\n"
    if b"\r\n" in before:
        text = text.replace("\n", "\r\n")
    return text.encode("utf-8-sig" if before.startswith(BOM) else "utf-8", "backslashreplace")


def _replace(path: str, data: bytes) -> None:
    owner = _make_folder(os.path.dirname(path))
    with replacing(path, owner=owner) as name, disk.open_file(name, "wb") as file:
        file.write(data)


def _make_folder(folder: str) -> disk.Status | None:
    """Make the folder and its parents. For root, return whose they are.

    What root makes in another user's folder goes to that user, whose harness could not read it otherwise.
    """
    if disk.is_folder(folder):
        return disk.status_of(folder) if os.geteuid() == 0 else None
    owner = _make_folder(os.path.dirname(folder))
    disk.make_folder(folder, private=False)
    if owner is not None:
        disk.give(folder, owner)
    return owner
