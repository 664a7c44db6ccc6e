"""What a handover picks out of a call and its output."""

import re

from tapehead.memory.transcript import spelled
from tapehead.session import Item

_COMMIT = re.compile(r"^\[\S+(?: \(root-commit\))? [0-9a-f]{7,40}\] .+$", re.MULTILINE)


def attempt(call: Item, files: list[str], command: str) -> str:
    """The same for a call and its retry, which may have other options or edit other lines."""
    words = [word for word in command.split() if not word.startswith("-") and word != "2>&1"]
    return "\n".join(files) or " ".join(words) or f"{call.name} {spelled(call.arguments)[:500]}"


def commits(output: str) -> list[str]:
    return _COMMIT.findall(output)
