import signal
import time
from contextlib import suppress

import click

from tapehead.cli import errors, options, output
from tapehead.cli.memories import open_memory
from tapehead.memory import Round


@click.command("worker")
@click.option("--once", is_flag=True, help="Run each job once, and exit with 1 if any failed.")
@click.option(
    "--model",
    metavar="MODEL",
    help='Set the store\'s embedding model: a folder, a name on the Hugging Face hub, or "none".',
)
@options.as_json
def command(once: bool, model: str | None, as_json: bool) -> int:
    """Keep the search index and its embeddings up to date, and run other packages' jobs.

    \b
    Example:
      tapehead worker --once
    """
    memory = open_memory()
    if model is not None:
        memory.set_model(None if model == "none" else model)
    if once:
        done = memory.work()
        _show(done, as_json, "")
        return errors.FINE if done.ok else errors.ERROR
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):  # the ordinary way for it to end
        for done in memory.watch():
            _show(done, as_json, f"{output.clock(time.time())} ")
    return errors.FINE


def _show(done: Round, as_json: bool, when: str) -> None:
    if as_json:
        output.json_line(done.to_json())
    else:
        for ran in done.jobs:
            output.line(f"{when}{ran.job}: {ran.message}")
        for ran in done.failures:
            output.warn(f"{when}{ran.job} failed: {ran.message}")
    output.flush()
