import click

import tapehead
from tapehead.cli import errors, options, output, reports
from tapehead.format import name_frames, plural


@click.command("salvage")
@options.tape
@click.argument("new")
@click.option("--voids", is_flag=True, help="Also copy whole frames out of voids, to a tape of their own.")
@options.as_json
def command(path: str, new: str, voids: bool, as_json: bool) -> None:
    """Copy every readable frame to a new tape, under its old number. TAPE is only read.

    A frame of kind tape.lost stands in for each one that cannot be read.

    \b
    Example:
      tapehead salvage run.tape saved.tape
    """
    with output.progress("Salvaging", None):
        result = tapehead.salvage(path, new, voids=voids)
    if result.torn is not None:
        hint = " --voids copies those." if result.torn.frames and not voids else ""
        output.warn(f"{path}: {errors.describe_torn(result.torn)}.{hint}")
    if hidden := reports.hidden_text(result.voided, result.other_tapes):
        output.warn(f"{path}: it holds {hidden}.{'' if voids else ' --voids copies those.'}")
    if as_json:
        output.json_line(result.to_json())
        return
    missing = [f"lost {', '.join(map(name_frames, result.lost))}"] if result.lost else []
    if result.voided:
        missing.append(f"{result.voided:,} more in voids")
    output.line(f"{new}: {plural(result.frames, 'frame')}, {', '.join(missing) or 'none lost'}")
    if result.voids_path is not None:
        output.line(f"{result.voids_path}: {plural(result.void_frames, 'frame')} from voids")
        if result.void_frames < result.voided + (result.torn.frames if result.torn else 0):
            output.line("The other whole frames were compressed together with damaged ones, and cannot be decoded.")
