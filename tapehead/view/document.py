"""Puts data, the style and scripts into one HTML file that may load and run nothing else."""

import base64
import hashlib
import html
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from string import Template

import msgspec

from tapehead.format import jsontext


def document(title: str, body: str, scripts: Iterable[str], data: object) -> bytes:
    """`body` and `scripts` name files in this package's folder `web`."""
    style, script = _file("page.css"), "".join(map(_file, scripts))
    page = Template(_file("document.html")).substitute(
        title=html.escape(title),
        body=_file(body),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # With no "<" in it, nothing from the tape can end its element.
        data=jsontext.dumps(msgspec.to_builtins(data)).decode().replace("<", "\\u003c"),
    )
    return page.encode()


@cache
def _file(name: str) -> str:
    return files(__package__).joinpath("web", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """Names the page's own style or script to the browser, which then refuses every other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
