import click
import msgspec

from tapehead import memory
from tapehead.cli import errors, options, output, stores


@click.command("doctor")
@stores.which
@options.as_json
def command(paths: tuple[str, ...], everywhere: bool, as_json: bool) -> int:
    """Check that sessions are being kept: the store, the hooks, the transcripts and every tape.

    It changes no tape. The status is 1 if a check fails.

    \b
    Example:
      tapehead doctor
    """
    checkup = memory.doctor(stores.chosen(paths, everywhere) or None, progress=output.progress)
    if as_json:
        output.json_line(msgspec.to_builtins(checkup))
    for check in () if as_json else checkup.checks:
        output.line(f"{'ok' if check.ok else 'FAIL':<6}{check.name:<13}{output.escape(check.detail)}")
        if check.next:
            output.line(f"{'':<19}{output.escape(check.next)}")
    return errors.FINE if checkup.ok else errors.ERROR
