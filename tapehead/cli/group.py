"""The list of commands. Each lives in its own module, as `command`, and is loaded only when it runs.

A command returns its exit status, or None for 0.
"""

import importlib
import io
import keyword
import os
import sys

import click

import tapehead
from tapehead.cli import errors, output, warning_lines

SECTIONS = {
    "Write": {"import": "Put JSONL files and agent transcripts on tapes", "append": "Append lines from standard input"},
    "Read": {
        "cat": "Print a tape's frames, or its conversation",
        "tail": "Print the last frames, or follow new ones",
        "grep": "Find text in tapes",
        "info": "Show a tape's frames, kinds, times, sizes and state",
        "ls": "List tapes",
        "export": "Write a tape out as JSONL, or tapes as Parquet",
        "sql": "Query tapes with DuckDB",
        "view": "Write a tape out as one web page",
    },
    "Check and repair": {
        "verify": "Check every byte of tapes",
        "recover": "Close a torn tail",
        "heal": "Restore changed bytes from parity or a copy",
        "salvage": "Copy every readable frame to a new tape",
        "scrub": "Take secrets out of a tape",
        "pack": "Rewrite closed tapes in less space",
        "bench": "Measure replay and append on this disk",
    },
    "Copy and remove": {
        "push": "Ship tapes' new bytes to a mirror",
        "pull": "Make or extend local tapes from a mirror",
        "rm": "Remove tapes, or those past an age",
    },
    "Sessions": {
        "sessions": "List the sessions in a store",
        "usage": "Total tokens and their cost",
        "restore": "Give a session back to its harness",
        "context": "Print what the model would be sent",
        "calls": "List tool calls and their states",
        "fork": "Copy a session up to a frame",
    },
    "Memory": {
        "remember": "Record a decision, a fix or a note",
        "recall": "Search memories and transcripts",
        "handover": "Sum up a run for whoever takes it over",
        "budget": "Show what the hooks would inject",
        "compact": "Find, archive and restore stale memories",
        "doctor": "Check that sessions are being kept",
        "worker": "Keep the search index up to date",
        "mcp": "Serve memory to an agent as MCP tools",
        "hook": "Serve or install a coding agent's hooks",
    },
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx) or cmd_name == "hook":  # main() serves hook itself
            return None
        module = cmd_name + "_" if keyword.iskeyword(cmd_name) else cmd_name
        command: click.Command = importlib.import_module(f"tapehead.cli.commands.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(8), summary) for name, summary in section.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 fine, 1 error, 2 usage, 3 torn tail, 4 damage.",
)
@click.version_option(tapehead.__version__, message="tapehead %(version)s")
def group() -> None:
    """Record, replay and check agents' history on append-only tapes.

    \b
    Example:
      tapehead import run.jsonl -o run.tape
      tapehead cat run.tape
      tapehead verify run.tape
    """


def run(args: list[str], command: click.Command = group, name: str = "tapehead") -> int:
    """Run a command. Every failure that a user can cause ends here, as one line and a status."""
    _open_closed_streams()
    try:
        with output.printing(), warning_lines.told_to(output.warn):
            return _invoke(args, command, name)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.UsageError as error:
        shown = io.StringIO()
        error.show(shown)
        sys.stderr.write(output.escape(shown.getvalue(), keep="\n\t"))
        return errors.USAGE
    except (KeyboardInterrupt, click.Abort):
        return errors.INTERRUPTED
    except BrokenPipeError:
        return errors.FINE
    except errors.EXPECTED as error:
        return errors.report(error)


def _invoke(args: list[str], command: click.Command, name: str) -> int:
    # Not command.main(), which turns a closed pipe into status 1 and Ctrl-C into "Aborted!".
    if "_TAPEHEAD_COMPLETE" in os.environ:
        command.main(args, prog_name=name)
    with command.make_context(name, args) as context:
        try:
            status = command.invoke(context)
        except tapehead.TapeLockedError as error:  # its hint depends on the context, which ends here
            raise errors.Failure(errors.describe(error)) from None
    return status if isinstance(status, int) else errors.FINE


def _open_closed_streams() -> None:
    """A tape would take the number of a closed stream, and be read as input or written over as output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (it lasts as long as the process)
