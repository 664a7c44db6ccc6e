import click

from tapehead.cli import options, output
from tapehead.cli.memories import open_memory, session_id
from tapehead.memory import Cost, excerpt


@click.command("budget")
@click.option("--prompt", metavar="TEXT", help="The sample prompt; by default the newest request or memory.")
@click.option("--tape", metavar="TAPE", help="Add this session's system prompt, tools and messages.")
@session_id
@options.as_json
def command(prompt: str | None, tape: str | None, session_id: str | None, as_json: bool) -> None:
    """Show what the hooks would inject, at the start of a session and for a prompt.

    \b
    Example:
      tapehead budget --prompt "add a cache to the importer"
    """
    budget = open_memory().budget(prompt=prompt, tape=tape, session=session_id)
    if as_json:
        output.json_line(budget.to_json())
        return
    _show("At session start", budget.session_start)
    output.line()
    _show(f'For the prompt "{excerpt(budget.sample, [], 60)}"', budget.prompt)


def _show(title: str, cost: Cost) -> None:
    output.line(title)
    total = ("total", None, cost.chars, cost.tokens)
    output.table(("component", "items", "chars", "~tokens"), [*cost.components, total])
