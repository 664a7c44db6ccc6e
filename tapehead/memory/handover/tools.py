"""What a handover picks out of a call and its output."""

import re

from tapehead.memory.transcript import spelled
from tapehead.session import Item

_TROUBLE = re.compile(r"error|fail|fatal|panic|exception|denied|cannot|not found|no such|×", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_COMMIT = re.compile(r"^\[\S+(?: \(root-commit\))? [0-9a-f]{7,40}\] .+$", re.MULTILINE)


def attempt(call: Item, files: list[str], command: str) -> str:
    """The same for a call and its retry, which may have other options or edit other lines."""
    words = [word for word in command.split() if not word.startswith("-") and word != "2>&1"]
    return "\n".join(files) or " ".join(words) or f"{call.name} {spelled(call.arguments)[:500]}"


def trouble(output: str) -> str:
    """The lines of a failure's output that most likely say why."""
    lines = [line for raw in _COLOUR.sub("", output).splitlines() if (line := " ".join(raw.strip("=-_━ ").split()))]
    suspects = list(dict.fromkeys(line for line in lines if _TROUBLE.search(line) and " PASSED" not in line))
    chosen = suspects if len(suspects) <= 4 else suspects[:2] + suspects[-2:]
    if len(chosen) < 2:
        chosen = list(dict.fromkeys([*chosen, *lines[-3:]]))
    return " | ".join(line[:160] for line in chosen)


def commits(output: str) -> list[str]:
    return _COMMIT.findall(output)
