"""tapehead hook. Serving an event never loads click, and never fails: status 2 would block the user's prompt."""

import os
import select
import sys
from contextlib import suppress

from tapehead.cli import warning_lines

_HELP = """\
Usage: tapehead hook [--keep-only]
       tapehead hook install|uninstall {choices} [--project|--user] [--keep-only] [--json]

  Serve one of a coding agent's hooks, from the JSON on standard input. It always exits with 0.
  With --keep-only it keeps sessions, and injects nothing.

  "install" adds the hook to the harness's settings: the project's, or outside a project the user's.

  Example:
    tapehead hook install {first}
"""


def main(argv: list[str]) -> int:
    if argv[:1] in (["install"], ["uninstall"]):
        from tapehead.cli.commands.hook_install import run

        return run(argv[0], argv[1:])
    if "--help" in argv or "-h" in argv:
        return _show_help()
    try:
        if argv not in ([], ["--keep-only"]) or sys.stdin.isatty():
            _warn(f"hook takes its event as JSON on standard input.\n\n{_help()}")
        else:
            from tapehead.memory import serve_hook  # here, so that not even a failed import blocks a prompt

            warn = warning_lines.once_each(_warn)
            with warning_lines.told_to(warn):
                _print(serve_hook(sys.stdin.buffer.read(), warn, keep_only=bool(argv)))
    except (Exception, KeyboardInterrupt) as error:
        _warn(f"hook: {str(error) or type(error).__name__}")
    return 0


def _help() -> str:
    from tapehead.transcripts import harnesses  # slow to import, and serving an event does without it

    return _HELP.format(choices="|".join(harnesses()), first=next(iter(harnesses()))).rstrip()


def _show_help() -> int:
    """As an ordinary command, so that it fails as one does."""
    import click

    from tapehead.cli import group, output

    return group.run([], click.Command("hook", callback=lambda: output.line(_help())))


def _print(data: bytes) -> None:
    """Past Python's buffer, whose flush at exit would turn a closed pipe into a failing status."""
    while data:
        select.select([], [1], [])  # the harness may have made its pipe non-blocking
        data = data[os.write(1, data) :]


def _warn(text: str) -> None:
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    with suppress(OSError):
        os.write(2, f"tapehead: {shown}\n".encode())
