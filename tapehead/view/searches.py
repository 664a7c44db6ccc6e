"""Web searches and other tools that the provider runs itself. They are blocks of a message, and not calls."""

from typing import Any

from tapehead.messages import Json, clean, json_text
from tapehead.transcripts import as_text
from tapehead.view.entries import Part, shown


def is_search(block: Json) -> bool:
    kind = block["type"]
    return kind in ("web_search_call", "web_search_tool_result") or (
        kind == "server_tool_use" and block.get("name") == "web_search"
    )


def search_id(block: Json) -> str:
    """What joins a search to its results, if those are a block of their own."""
    return shown(as_text(block.get("id" if block["type"] == "server_tool_use" else "tool_use_id")))


def search_parts(block: Json) -> list[Part]:
    """A search's queries, the page that it opened, or what it found."""
    if block["type"] == "web_search_tool_result":
        return _found(block.get("content"))
    action = clean(block.get("action") or block.get("input"))
    action = action if isinstance(action, dict) else {}
    queries = [action.get("query"), *(action["queries"] if isinstance(action.get("queries"), list) else ())]
    told: list[tuple[str, Any]]
    told = [("query", query) for query in dict.fromkeys(query for query in queries if isinstance(query, str))]
    told += [("page", action.get("url")), ("find", action.get("pattern"))]
    parts = [Part("code", shown(text), label) for label, text in told if text and isinstance(text, str)]
    if not parts:
        parts = [Part("text", "It opened a page." if action.get("type") == "open_page" else "No query was recorded.")]
    return parts + (_found(action["sources"]) if action.get("sources") else [])


def search_failed(block: Json) -> bool:
    return block.get("status") == "failed" or isinstance(block.get("content"), dict)


def _found(results: Any) -> list[Part]:
    if not isinstance(results, list):
        return [Part("code", shown(json_text(clean(results))), "error")]
    pages = (page for page in results if isinstance(page, dict))
    lines = (" ".join(str(page[key]) for key in ("title", "url") if page.get(key)) for page in pages)
    return [Part("code", shown("\n".join(lines) or "nothing"), "found")]
