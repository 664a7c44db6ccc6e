"""What the session commands share."""

from tapehead.cli import errors
from tapehead.session import Session


def open_session(path: str, outcome: errors.Outcome) -> Session:
    """A read-only session that reports damage and goes on."""
    session = Session(path, readonly=True, on_damage=outcome.report)
    if session.dialect is None and len(session.tape) and not outcome.status:
        session.close()
        raise errors.Failure(f'{path}: it holds no session. "tapehead cat" shows its frames.')
    return session
