import click

from tapehead.cli import options, output
from tapehead.cli.memories import TextCommand, open_memory
from tapehead.memory import excerpt, query_terms

_SHOWN_SIZE = 400


@click.command("recall", cls=TextCommand)
@click.argument("query")
@click.option("--limit", metavar="N", type=click.IntRange(min=1), default=10, show_default=True, help="The most hits.")
@click.option("--no-semantic", is_flag=True, help="Go by words alone, and load no model.")
@click.option("--since", type=options.TIME, help="Only what is from this time on: 12h, 2026-03-01T09:30.")
@click.option("--until", type=options.TIME, help="Only what is from before this time.")
@click.option("--session-id", metavar="ID", help="Only what is from this session.")
@click.option("--around", is_flag=True, help="QUERY is the id of a hit: print it whole, with the passages beside it.")
@options.as_json
def command(
    query: str,
    limit: int,
    no_semantic: bool,
    since: float | None,
    until: float | None,
    session_id: str | None,
    around: bool,
    as_json: bool,
) -> None:
    """Search memories and transcripts, best first. The query is plain text.

    \b
    Example:
      tapehead recall "why did we drop cookies"
    """
    memory = open_memory()
    if around:
        hits = memory.around(query)
    else:
        hits = memory.recall(query, limit=limit, semantic=not no_semantic, since=since, until=until, session=session_id)
    if as_json:
        output.json_line({"hits": [item.to_json() for item in hits]})
        return
    if not hits:
        output.note(f"Nothing found in {memory.root}.")
    for item in hits:
        newer = f"  (superseded by {item.superseded_by})" if item.superseded_by else ""
        output.line(f"{item.id}  {item.kind}  {output.clock(item.time)}{newer}")
        output.line(
            f"  {' '.join(item.text.split()) if around else excerpt(item.text, query_terms(query), _SHOWN_SIZE)}"
        )
