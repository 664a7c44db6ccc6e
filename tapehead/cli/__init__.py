"""The `tapehead` command. Hooks run it before every prompt, so it imports nothing until it knows the job."""

import atexit
import gc
import sys

from tapehead.cli.signals import stopping_cleanly


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = sys.argv[1:] if argv is None else list(argv)
    with stopping_cleanly():
        if args[:1] == ["hook"]:
            if argv is None:
                _collect_less()
            # A usage error from click would exit 2, and that status blocks the user's prompt.
            from tapehead.cli.commands.hook import main as serve_hook

            return serve_hook(args[1:])
        from tapehead.cli.group import run

        return run(args)


def _collect_less() -> None:
    """Put off garbage collection. Its passes while modules load, and at exit, would slow every prompt's hook."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
