"""Puts a tape's entries, the style and the script into one HTML file."""

import base64
import hashlib
import html
import os
from importlib.resources import files
from string import Template

import msgspec

from tapehead import Reader
from tapehead.engine import OnDamage, is_url
from tapehead.format import jsontext
from tapehead.view.entries import collect, describe_voids, shown


def render(
    tape: Reader, start: int = 0, stop: int | None = None, *, raw: bool = False, on_damage: OnDamage | None = None
) -> bytes:
    """The page for the frames `start` to `stop`. With `raw`, a session shows as frames too.

    Damage is shown where it is, and also goes to `on_damage`.
    """
    numbers = range(len(tape))[start:stop]
    entries, left_out = collect(tape, numbers, raw, on_damage)
    name = shown(os.path.basename(tape.path.partition("?")[0] if is_url(tape.path) else tape.path))
    data = {
        "name": name,
        "id": tape.label.id,
        "frames": len(tape),
        "start": numbers.start,
        "stop": numbers.stop,
        "state": "being written" if tape.writing else "closed" if tape.was_closed else "not closed",
        "left_out": left_out,
        "voids": describe_voids(tape),
        "entries": entries,
    }
    style, script = _part("page.css"), _part("timeline.js") + _part("entries.js") + _part("page.js")
    page = Template(_part("page.html")).substitute(
        title=html.escape(name),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # With no "<" in it, nothing from the tape can end its element.
        data=jsontext.dumps(msgspec.to_builtins(data)).decode().replace("<", "\\u003c"),
    )
    return page.encode()


def _part(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """Names the page's own style or script to the browser, which then refuses every other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
