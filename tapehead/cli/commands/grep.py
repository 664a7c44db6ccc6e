import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import click

import tapehead
from tapehead import Frame, Reader
from tapehead.cli import errors, options, output, showing

_EXCERPT_MARGIN = 120  # characters on each side of a match
# JSON writers leave these characters as they are, so a frame without the bytes cannot hold the text.
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_ -]+")


class _Hit(NamedTuple):
    where: str
    text: str


class _Search:
    def __init__(self, pattern: str, *, fixed: bool, ignore_case: bool, raw: bool) -> None:
        flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
        try:
            self._pattern = re.compile(re.escape(pattern) if fixed else pattern, flags)
        except (re.error, OverflowError) as error:
            raise click.UsageError(f"PATTERN is not a regular expression ({error}). -F takes it as text.") from None
        self._needle = pattern.encode() if _NEVER_ESCAPED.fullmatch(pattern) else b""
        self._ignore_case, self._raw = ignore_case, raw
        self._is_about_json = raw or '"' in pattern
        if ignore_case:
            self._needle = self._needle.lower()

    def hits(self, tape: Reader, frame: Frame) -> list[_Hit]:
        """Matches in the frame's part of the conversation, or else in the rest of it."""
        if not self._may_match(frame.data):
            return []
        if not self._raw and showing.is_conversation(frame):
            found = [
                _Hit(showing.item_title(item), text)
                for item in showing.items_of(tape, frame)
                for text in self._lines(showing.item_text(item))
            ]
            if found:
                return found
            # Every record has keys such as "is_error", which would drown a search for a word.
            if not self._is_about_json and (values := list(_strings(frame, keys=False))):
                return [_Hit(frame.kind, line) for text in values for line in self._lines(text)]
        stored = frame.data.decode("utf-8", "backslashreplace").lstrip("\ufeff").removesuffix("\r")
        lines = list(self._lines(stored)) or [line for text in _strings(frame) for line in self._lines(text)]
        return [_Hit(frame.kind, text) for text in lines]

    def _may_match(self, data: bytes) -> bool:
        if self._needle in (data.lower() if self._ignore_case else data):
            return True
        # A letter may be written as \u0041, and the Kelvin sign and Turkish letters fold to ASCII ones.
        return b"\\u00" in data or (self._ignore_case and (b"\\u" in data or not data.isascii()))

    def _lines(self, text: str) -> Iterator[str]:
        """Each line with a match, cut down to the text around it."""
        position = 0
        while position <= len(text) and (match := self._pattern.search(text, position)):
            start = text.rfind("\n", 0, match.start()) + 1
            end = text.find("\n", match.end())
            end = len(text) if end < 0 else end
            left, right = max(start, match.start() - _EXCERPT_MARGIN), min(end, match.end() + _EXCERPT_MARGIN)
            yield ("..." if left > start else "") + text[left:right].strip() + ("..." if right < end else "")
            position = end + 1


def _strings(frame: Frame, *, keys: bool = True) -> Iterator[str]:
    """The texts and numbers in a JSON payload, without their escapes."""
    try:
        pending = [frame.json()]
    except (ValueError, RecursionError):
        return
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif type(value) in (int, float):
            yield str(value)
        elif isinstance(value, dict):
            pending += reversed([part for pair in value.items() for part in pair[not keys :]])
        elif isinstance(value, list):
            pending += reversed(value)


@click.command("grep")
@click.argument("pattern")
@options.paths
@click.option("-i", "--ignore-case", is_flag=True, help="Let capitals match small letters.")
@click.option("-F", "--fixed-strings", "fixed", is_flag=True, help="PATTERN is plain text.")
@click.option("-l", "--files-with-matches", "names", is_flag=True, help="Print only the tapes' paths.")
@click.option("-c", "--count", is_flag=True, help="Print only how many frames match.")
@click.option("--raw", is_flag=True, help="Search a session's frames as they are, JSON keys too.")
@options.filters
@options.as_json
def command(
    pattern: str,
    paths: tuple[str, ...],
    ignore_case: bool,
    fixed: bool,
    names: bool,
    count: bool,
    raw: bool,
    as_json: bool,
    **filters: Any,
) -> int:
    """Find a regular expression in tapes, or in every tape under a folder.

    It also matches text that JSON has escaped. The status is 1 if nothing matches.

    \b
    Example:
      tapehead grep -i 'rate limit' history/
    """
    search = _Search(pattern, fixed=fixed, ignore_case=ignore_case, raw=raw)
    outcome = errors.Outcome()
    found = options.find_tapes(paths, outcome)
    several = found != [paths[0]]
    matched = False
    with output.progress("Searching", len(found) if several else None, prints=True) as advance:
        for path in found:
            prefix = f"{output.escape(path)}:" if several else ""
            with outcome.reading(path, named=path in paths), tapehead.open(path) as tape:
                frames = tape.replay(on_damage=outcome.report, **filters)
                matches = ((frame, hits) for frame in frames if (hits := search.hits(tape, frame)))
                if names or count:
                    total = int(next(matches, None) is not None) if names else sum(1 for _ in matches)
                    _print_total(path, prefix, total, names=names, as_json=as_json)
                else:
                    total = _print_matches(path, prefix, matches, as_json)
                matched = matched or total > 0
                outcome.add(errors.report_torn(tape))
            advance(1)
    return outcome.status or (errors.FINE if matched else errors.ERROR)


def _print_matches(path: str, prefix: str, matches: Iterator[tuple[Frame, list[_Hit]]], as_json: bool) -> int:
    total = 0
    for frame, hits in matches:
        total += 1
        if as_json:
            showing.print_json(frame, path=path, matches=[hit.text for hit in hits])
            continue
        for hit in hits:
            output.line(output.escape(f"{prefix}{frame.seq}:{hit.where}: {hit.text}", keep="\t"))
    return total


def _print_total(path: str, prefix: str, total: int, *, names: bool, as_json: bool) -> None:
    if names and not total:
        return
    if as_json:
        output.json_line({"path": path} if names else {"path": path, "frames": total})
    else:
        output.line(path if names else f"{prefix}{total}")
