"""Reads changes that a call spells out as text: apply_patch's form, unified diffs, and files that a shell writes."""

import re
from typing import NamedTuple

_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: (.+)")
_MOVE = "*** Move to: "
_VERBS = {"Add": "created", "Update": "edited", "Delete": "deleted"}
_NO_FILE = "/dev/null"
_HUNK = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")

_HEREDOC = re.compile(r"""(?<!<)<<-? ?["'\\]?(\w+)["']?""")
_PATH = r"""("[^"]+"|'[^']+'|[^\s"'<>|;&()]+)"""
_WRITTEN = re.compile(rf"(?:^|[;&|(]) *(?:sudo )?(?:cat +(>>?) *|tee +(-a +)?){_PATH} *(?:$|[;&|>])")
_APPLIES = re.compile(r"\bgit (?:-C \S+ )?(?:apply|am)\b|(?:^|[;&|(] *)patch\b")
_ONLY_CHECKS = re.compile(r"--(?:check|dry-run)\b")
_OPENING_SIZE_MAX = 500


class Change(NamedTuple):
    path: str
    verb: str
    lines: list[str]  # each begins with " ", "-", "+" or "@@"


def split_patches(text: str) -> tuple[list[Change], str]:
    """The changes in apply_patch's form, and the text around them."""
    changes: list[Change] = []
    around: list[str] = []
    inside = False
    for line in text.removesuffix("\n").split("\n"):
        if not inside:
            before, begin, after = line.partition(_BEGIN)
            around.append(f"{before}{begin} … {after}" if begin else line)
            inside, first = bool(begin), len(changes)
        elif line.startswith(_END):
            around[-1] += line
            inside = False
        elif found := _FILE.match(line):
            changes.append(Change(found[2].strip(), _VERBS[found[1]], []))
        elif len(changes) == first:
            around.append(line)
        elif line.startswith(_MOVE):
            old = changes.pop()
            changes.append(Change(line.removeprefix(_MOVE).strip(), f"moved from {old.path}", old.lines))
        elif line != "*** End of File" and (changes[-1].lines or line != "@@"):
            changes[-1].lines.append(line)
    rest = "\n".join(around)
    return changes, "" if rest.strip() == f"{_BEGIN} … {_END}" else rest


def unified(text: str) -> list[Change]:
    """The changes in a unified diff. A model often miscounts a hunk's lines, so counts only settle doubts."""
    changes: list[Change] = []
    lines = text.removesuffix("\n").split("\n")
    header_end = expected = 0  # `expected` is how many more of the old file's lines the hunk has
    for n, line in enumerate(lines):
        if n < header_end:
            continue
        new, then = [*lines[n + 1 : n + 3], "", ""][:2]
        if line.startswith("--- ") and new.startswith("+++ ") and (expected <= 0 or then.startswith("@@")):
            before, after = (re.sub(r"^[ab]/", "", name[4:].partition("\t")[0].strip()) for name in (line, new))
            verb = "created" if before == _NO_FILE else "deleted" if after == _NO_FILE else "edited"
            changes.append(Change(before if after == _NO_FILE else after, verb, []))
            header_end, expected = n + 2, 0
        elif changes and (not line or line[0] in " +-@\\"):
            hunk = _HUNK.match(line)
            expected = int(hunk[1] or 1) if hunk else expected - (line[:1] in " -")
            changes[-1].lines.append(line)
    return changes


def split_heredocs(command: str) -> tuple[list[Change], str]:
    """What a command writes or patches with here-documents, and the command without their contents."""
    changes: list[Change] = []
    kept: list[str] = []
    lines = iter(command.split("\n"))
    for line in lines:
        kept.append(line)
        if len(line) > _OPENING_SIZE_MAX or not (opening := _HEREDOC.search(line)):
            continue
        body, closing = [], []
        for inner in lines:
            if inner.lstrip("\t") == opening[1]:
                closing = [inner]
                break
            body.append(inner)
        found = _given(line.replace(opening[0], " "), body) if closing else []
        changes += found
        kept += [*(["…"] if found else body), *closing]
    return changes, "\n".join(kept)


def _given(command: str, body: list[str]) -> list[Change]:
    """What a command does with the lines on its standard input."""
    if _APPLIES.search(command) and not _ONLY_CHECKS.search(command):
        return unified("\n".join(body))
    if (written := _WRITTEN.search(command)) and not written[3].startswith("/dev/"):
        verb = "appended" if written[1] == ">>" or written[2] else "written"
        return [Change(written[3].strip("\"'"), verb, [f"+{line}" for line in body])]
    return []
