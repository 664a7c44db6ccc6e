"""Parses Markdown into a tree of tags and text, from which the page builds elements. No HTML is ever made."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from tapehead.view.entries import Node, Part
from tapehead.view.images import is_raster

# The parser is slow, and on some text its time grows with the square of a paragraph's length.
TEXT_SIZE_MAX = 200_000
PARAGRAPH_SIZE_MAX = 10_000
PAGE_SIZE_MAX = 3_000_000
_BRACKETS_MAX = 200  # in one paragraph
_DEPTH_MAX = 40
_PASSES_MAX = 20  # over a text's lines

_NO_LETTERS = re.compile(r"[\W\d_]+")
_IN_A_WORD = re.compile(r"[A-Za-z0-9/.\\]")
_WEB = re.compile(r"https?://", re.IGNORECASE)


class _Parser(MarkdownIt):
    """Leaves addresses as they were written. `_link` decides which of them are live."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


class _TooHardError(Exception):
    pass


def _count_steps(state: StateBlock, line: int, stop: int, silent: bool) -> bool:
    """A rule that matches nothing. Some quotes make the parser pass over all the later lines again, each time."""
    state.env["steps"] -= abs(line - state.env["line"])
    state.env["line"] = line
    if state.env["steps"] < 0:
        raise _TooHardError
    return False


class Markdown:
    """Parses the texts of one page."""

    def __init__(self) -> None:
        # Definitions of references and backslashes would vanish from the page, and "&lt;" would pass for "<".
        self._parser = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
        self._parser.disable(["reference", "escape", "entity"])
        self._parser.block.ruler.before("table", "steps", _count_steps, {"alt": ["paragraph", "blockquote", "list"]})
        self._size_left = PAGE_SIZE_MAX

    def part(self, text: str, label: str = "") -> Part:
        """The text stays plain if it is over a limit, or if the parser drops any of its words."""
        if len(text) <= min(TEXT_SIZE_MAX, self._size_left) and not _may_swell(text):
            self._size_left -= len(text)
            tokens: list[Token] = []
            try:
                self._parser.block.parse(
                    text, self._parser, {"steps": _PASSES_MAX * text.count("\n"), "line": 0}, tokens
                )
                tree = self._nodes(tokens, 0)
            except _TooHardError:
                return Part("text", text, label)
            if _letters(tree) >= _letters([text]):
                return Part("markdown", label=label, tree=tree)
        return Part("text", text, label)

    def _nodes(self, tokens: Iterable[Token], depth: int) -> list[Node]:
        stack: list[list[Node]] = [[]]
        for token in tokens:
            if token.nesting > 0:
                stack.append([token.tag, {key: str(value) for key, value in token.attrs.items()}])
                if depth + len(stack) > _DEPTH_MAX:
                    raise _TooHardError
            elif token.nesting < 0:
                node = stack.pop()
                stack[-1] += _closed(node, token, stack[-1])
            elif token.type == "inline":
                stack[-1] += self._inline(token.content, depth + len(stack))
            else:
                stack[-1] += _leaf(token)
        return stack[0]

    def _inline(self, text: str, depth: int) -> list[Node]:
        if text.count("[") > _BRACKETS_MAX or (len(text) > PARAGRAPH_SIZE_MAX and not _is_one_image(text)):
            return [text]
        return self._nodes(self._parser.inline.parse(text, self._parser, {}, []), depth)


def _closed(node: list[Node], closing: Token, before: list[Node]) -> list[Node]:
    """What stands for an element. The signs in `__init__.py`, `2*3*4` or `src/*/a/*.py` are no emphasis."""
    if closing.tag == "a":
        return _link(node)
    if closing.tag in ("em", "strong"):
        is_in_word = before and isinstance(before[-1], str) and _IN_A_WORD.match(before[-1][-1:])
        if is_in_word or closing.markup == "__":
            return [closing.markup, *node[2:], closing.markup]
    return [node, "\n"] if closing.block else [node]


def _leaf(token: Token) -> list[Node]:
    match token.type:
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "hr":
            return [["hr", {}]]
        case "code_inline":
            return [["code", {}, token.content]]
        case "fence" | "code_block":
            return [["pre", {"language": token.info.strip()}, token.content]]
        case "image" if is_raster(url := str(token.attrs["src"])):
            return [["img", {"src": url, "alt": token.content}]]
        case "image":
            return [f"[image: {token.content}]", ["small", {}, f" ({token.attrs['src']})"]]
    return [token.content] if token.content else []


def _link(node: list[Node]) -> list[Node]:
    """Only a web address is live. Every address is in sight, so that a link cannot pass for another."""
    _, attributes, *children = node
    assert isinstance(attributes, dict)
    url = attributes["href"]
    is_told = "".join(_texts(children)) == url
    kept = {"address": url} if is_told else {}  # so that its letters are not missed
    link: Node = ["a", kept | {"href": url}, *children] if _WEB.match(url) else ["span", kept, *children]
    told = " ".join(filter(None, ["" if is_told else url, attributes.get("title")]))
    return [link, ["small", {}, f" ({told})"]] if told else [link]


def _is_one_image(text: str) -> bool:
    start, _, url = text.partition("](")
    return start.startswith("![") and len(start) < PARAGRAPH_SIZE_MAX and is_raster(url.removesuffix(")"))


def _may_swell(text: str) -> bool:
    """The parser fills a table's short rows up with cells, which can then far outnumber the characters."""
    rows = text.split("\n")
    return max(row.count("|") for row in rows) * len(rows) > len(text) + 1000


def _letters(nodes: Iterable[Node]) -> int:
    return sum(len(_NO_LETTERS.sub("", text)) for text in _texts(nodes))


def _texts(nodes: Iterable[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        elif isinstance(node, dict):
            yield from (node.get(key, "") for key in ("language", "src", "alt", "address"))
        else:
            yield from _texts(node[1:])
