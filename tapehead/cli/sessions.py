"""What the session commands share."""

from dataclasses import fields

import click

from tapehead.cli import errors, output
from tapehead.messages import DIALECTS
from tapehead.session import Call, Session

dialect_option = click.option("--dialect", type=click.Choice(list(DIALECTS)), help="Translate into this dialect.")


def note_left_out(left_out: dict[str, int]) -> None:
    if left_out:
        output.note("left out: " + ", ".join(f"{output.escape(kind)} ({count:,})" for kind, count in left_out.items()))


def open_session(path: str, outcome: errors.Outcome) -> Session:
    """A read-only session that reports damage and goes on."""
    session = Session(path, readonly=True, on_damage=outcome.report)
    if session.dialect is None and len(session.tape) and not outcome.status:
        session.close()
        raise errors.Failure(f'{path}: it holds no session. "tapehead cat" shows its frames.')
    return session


def call_json(call: Call) -> dict[str, object]:
    """Not `asdict`, which runs out of stack on deeply nested arguments."""
    return {field.name: getattr(call, field.name) for field in fields(call)}
