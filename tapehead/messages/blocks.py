"""Blocks of content that stand alone, such as text and images: which are whole, and each dialect's form of them."""

import re
from typing import Any, NamedTuple

from tapehead.messages.events import Json

_MARK = {"cache_control", "prompt_cache_breakpoint"}
# For each type, the fields that it needs and those that it may have. They are the SDKs' request types.
_FIELDS: dict[str, tuple[dict[str, type], set[str]]] = {
    "text": ({"text": str}, {"citations"}),
    "image": ({"source": dict}, {"transformations"}),
    "document": ({"source": dict}, {"citations", "context", "title"}),
    "search_result": ({"content": list, "source": str, "title": str}, {"citations"}),
    "tool_reference": ({"tool_name": str}, set()),
    "browser_state": ({"tabs": list}, {"state_changes"}),
    "image_url": ({"image_url": dict}, set()),
    "file": ({"file": dict}, set()),
    "input_text": ({"text": str}, set()),
    "input_image": ({}, {"image_url", "file_id", "detail"}),
    "input_file": ({}, {"file_data", "file_id", "file_url", "filename", "detail"}),
}
_SOURCES = {"base64": "data", "text": "data", "url": "url", "file": "file_id", "content": "content"}
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_PDF = "application/pdf"
_DATA_URL = re.compile(r"data:([^;,]*)(?:;[^;,]*)*;base64,")
_WEB = ("http://", "https://")


class Media(NamedTuple):
    """An image or a file, at a web address or in a data URL."""

    is_image: bool
    url: str
    name: str = ""


def is_whole(block: Any) -> bool:
    """Whether a value is a block with all that its type needs, and nothing else."""
    if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str) or kind not in _FIELDS:
        return False
    needed, optional = _FIELDS[kind]
    return not block.keys() - needed.keys() - optional - _MARK - {"type"} and not lacks_something(block)


def lacks_something(block: Json) -> bool:
    """Whether a block lacks what its type needs. One of a type that is not known here may be whole."""
    kind = block["type"]
    if kind not in _FIELDS:
        return False
    if not all(isinstance(block.get(field), sort) for field, sort in _FIELDS[kind][0].items()):
        return True
    if kind in ("image", "document"):
        source = block["source"]
        sort = str(source.get("type"))
        if kind == "image" and sort in ("text", "content"):
            return True
        types = _IMAGE_TYPES if kind == "image" else (_PDF,) if sort == "base64" else ("text/plain",)
        field = _SOURCES.get(sort)
        return field is None or not source.get(field) or (field == "data" and source.get("media_type") not in types)
    if kind == "search_result":
        return not all(is_whole(part) and part["type"] == "text" for part in block["content"])
    if kind == "browser_state":
        return not all(isinstance(tab, dict) and {"tab_id", "title", "url"} <= tab.keys() for tab in block["tabs"])
    if kind in ("image_url", "file", "input_image", "input_file"):
        return not (_url(block) or block.get(kind, block).get("file_id"))
    return False


def media_of(block: Json) -> Media | None:
    """What a block of any dialect holds, unless it is no image or file, or only its provider can fetch it."""
    kind = block["type"]
    is_image = kind in ("image", "image_url", "input_image", "computer_screenshot")
    if not (is_image or kind in ("document", "file", "input_file")) or lacks_something(block):
        return None
    name = block["file"].get("filename") if kind == "file" else block.get("filename") or block.get("title")
    return Media(is_image, url, str(name or "")) if (url := _url(block)) else None


def _url(block: Json) -> str:
    kind = block["type"]
    if kind in ("image", "document"):
        source = block["source"]
        url = (
            f"data:{source['media_type']};base64,{source['data']}" if source["type"] == "base64" else source.get("url")
        )
    elif kind in ("file", "input_file"):
        url = data = (block["file"] if kind == "file" else block).get("file_data") or block.get("file_url")
        if isinstance(data, str) and not data.startswith(("data:", *_WEB)):
            url = f"data:{_PDF};base64,{data}"
    else:
        url = block["image_url"].get("url") if kind == "image_url" else block.get("image_url")
    return url if isinstance(url, str) and url.startswith(("data:", *_WEB)) else ""


def anthropic_block(media: Media) -> Json | None:
    source = {"type": "url", "url": media.url}
    if not media.url.startswith(_WEB):
        start = _DATA_URL.match(media.url)
        if start is None or start[1] not in (_IMAGE_TYPES if media.is_image else (_PDF,)):
            return None
        source = {"type": "base64", "media_type": start[1], "data": media.url[start.end() :]}
    return {"type": "image" if media.is_image else "document", "source": source}


def chat_block(media: Media) -> Json | None:
    if media.is_image:
        return {"type": "image_url", "image_url": {"url": media.url}}
    return None if media.url.startswith(_WEB) else {"type": "file", "file": _file(media)}


def responses_block(media: Media) -> Json:
    if media.is_image:
        return {"type": "input_image", "image_url": media.url, "detail": "auto"}
    return {"type": "input_file"} | ({"file_url": media.url} if media.url.startswith(_WEB) else _file(media))


def _file(media: Media) -> Json:
    return {"filename": media.name or "document.pdf", "file_data": media.url}
