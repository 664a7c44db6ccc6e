import click

import tapehead
from tapehead.cli import errors, options, output, reports
from tapehead.format import kinds


@click.command("recover")
@options.tape
@options.wait
@options.as_json
def command(path: str, wait: float, as_json: bool) -> int:
    """Close a torn tail by appending a repair. Opening a tape to write does the same.

    It first restores what parity can of the tail, and removes nothing. For damage, see heal.

    \b
    Example:
      tapehead recover run.tape
    """
    with output.progress("Recovering", None):
        report = tapehead.recover(path, lock_timeout=wait)
    if report.repaired:
        with tapehead.open(path) as tape:
            repair = next(iter(tape.replay(kinds=kinds.REPAIR, reverse=True, on_damage=lambda error: None)))
        errors.warn_repair(path, repair)
    if report.checked_from:
        checked = output.size(report.size - report.checked_from)
        output.warn(f'{path}: only the last {checked} were checked. Run "tapehead verify" to check it all.')
    if as_json:
        output.json_line(report.to_json())
    else:
        output.line(reports.report_line(path, report))
    return reports.STATUS[report.status]
