import click

from tapehead.cli import options, output
from tapehead.cli.memories import open_memory
from tapehead.memory import Item, excerpt


@click.command("compact")
@click.option("--archive", is_flag=True, help="Archive what is reported, which takes it out of recall.")
@click.option("--archived", is_flag=True, help="List the memories that are archived.")
@click.option("--restore", metavar="ID", help="Bring an archived memory back.")
@click.option(
    "--older-than", type=options.SPAN, default="30d", show_default=True, help="Notes past this age are one-offs."
)
@options.as_json
def command(archive: bool, archived: bool, restore: str | None, older_than: float, as_json: bool) -> None:
    """Report near-duplicates, superseded decisions and one-off notes. Nothing is ever deleted.

    \b
    Example:
      tapehead compact
      tapehead compact --archive
      tapehead compact --restore m12
    """
    if archive + archived + (restore is not None) > 1:
        raise click.UsageError("Give only one of --archive, --archived and --restore.")
    memory = open_memory()
    if restore is not None:
        item = memory.restore(restore)
        if as_json:
            output.json_line({"restored": item.to_json()})
        else:
            output.line(f"Restored {item.kind} {item.id}.")
    elif archived:
        _show("archived", memory.archived(), as_json, "archived")
    elif archive:
        found = memory.archive(older_than=older_than)
        _show("archived", found, as_json, "archived", '"tapehead compact --restore ID" brings one back.')
    else:
        found = memory.compact(older_than=older_than)
        _show("candidates", found, as_json, "to archive", 'Nothing has changed; "--archive" takes them out of recall.')


def _show(key: str, items: list[Item], as_json: bool, state: str, next_step: str = "") -> None:
    if as_json:
        output.json_line({key: [item.to_json() for item in items]})
    elif items:
        rows = ((item.id, item.kind, item.reason, excerpt(item.text, [], 60)) for item in items)
        output.table(("id", "kind", "reason", "text"), rows)
        output.flush()  # the count follows the table, also where both go to one pipe
        output.note(f"{len(items):,} {state}. {next_step}".rstrip())
    else:
        output.note(f"Nothing {state}.")
