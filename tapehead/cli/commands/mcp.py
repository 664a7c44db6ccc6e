import click

from tapehead.cli import options, output
from tapehead.memory import Memory, serve_mcp


@click.command("mcp")
def command() -> None:
    """Run an MCP server for an agent, on standard input and output.

    Its tools are recall, around, remember, handover and sessions.

    \b
    Example:
      claude mcp add tapehead -- tapehead mcp
    """
    serve_mcp(Memory(on_warning=output.warn), _seconds)


def _seconds(text: str) -> float:
    try:
        return float(options.TIME.convert(text, None, None))
    except click.BadParameter as error:
        raise ValueError(error.message) from None
