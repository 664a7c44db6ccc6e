"""What the session commands share."""

from dataclasses import fields

from tapehead.cli import errors
from tapehead.session import Call, Session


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
