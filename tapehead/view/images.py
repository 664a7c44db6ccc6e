"""Images that are on the tape, as data URLs. An SVG can hold a script, so only raster types show."""

import base64
import re

from tapehead.view.entries import Part, brief

URL_SIZE_MAX = 10_000_000

_RASTER = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\r\n]+")
_MAGIC = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>(?s:RIFF....WEBP))"
)


def is_raster(url: str) -> bool:
    return _RASTER.fullmatch(url) is not None


def image_part(url: str) -> Part:
    """The image, or a line that says why it does not show."""
    if not url.startswith("data:"):
        return Part("text", f"[An image that is not on the tape: {brief(url, 2000)}]")
    if len(url) > URL_SIZE_MAX:
        return Part("text", f"[An image of {len(url):,} characters, which is too large to show]")
    if not is_raster(url):
        return Part("text", f"[An image that is no PNG, JPEG, GIF or WebP: {brief(url.partition(',')[0], 60)}]")
    return Part("image", url)


def image_in(data: bytes) -> Part | None:
    """For a frame that may be an image file."""
    found = _MAGIC.match(data)
    return found and image_part(f"data:image/{found.lastgroup};base64,{base64.b64encode(data).decode()}")
