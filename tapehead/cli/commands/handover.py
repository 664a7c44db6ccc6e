import click

from tapehead.cli import options, output
from tapehead.cli.memories import open_memory, session_id
from tapehead.format import jsontext
from tapehead.memory import Handover


@click.command("handover")
@click.option("--session", "of_session", is_flag=True, help="What one session did: the current one, or --session-id.")
@click.option("--since", type=options.TIME, help="What every session did from this time on: 12h, 2026-03-01.")
@click.option("--until", type=options.TIME, help="With --since: only what they did before this time.")
@session_id
@click.option("--max-tokens", metavar="N", type=click.IntRange(min=1), help="Drop items from the end to fit N tokens.")
@options.as_json
def command(
    of_session: bool,
    since: float | None,
    until: float | None,
    session_id: str | None,
    max_tokens: int | None,
    as_json: bool,
) -> None:
    """Sum up a session for whoever takes it over: decisions, then fixes, then the rest.

    \b
    Example:
      tapehead handover --session-id monday
      tapehead handover --since 12h --max-tokens 2000
    """
    of_session = of_session or (bool(session_id) and since is None)
    if of_session == (since is not None):
        raise click.UsageError("Give --session or --session-id ID for one session, or --since TIME for a period.")
    if of_session and until is not None:
        raise click.UsageError("--until goes with --since.")
    if session_id and not of_session:  # no error, since release 1 took both
        output.warn("--session-id is ignored, because --since covers every session. For one, leave out --since.")
    memory = open_memory()
    found = memory.handover(session=session_id) if of_session else memory.handover(since=since, until=until)
    if not found.items():
        output.note(f"{found.title}: nothing to hand over in {memory.root}.")
    if max_tokens is not None:
        found = found.fit(max_tokens, _json_text if as_json else None)
    if as_json:
        output.json_line(found.to_json())
    elif text := found.text():
        output.line(text.removesuffix("\n"))


def _json_text(handover: Handover) -> str:
    return jsontext.dumps(handover.to_json()).decode() + "\n"
