"""What a session refuses. Nothing has been appended when one of these is raised."""

from tapehead import TapeError


class SessionError(TapeError, ValueError):
    """A request that the session cannot carry out."""


class MessageError(SessionError):
    """A message is malformed, or belongs to another dialect."""


class UnknownCallError(SessionError):
    """No call on the tape has this id."""


class CallStateError(SessionError):
    """The call's state forbids the step, as when it may have run already."""


class PlaybackError(SessionError):
    """The program has asked a Playback for something that its tape was not asked. `seq` is the tape's frame."""

    def __init__(self, problem: str, path: str | None = None, seq: int | None = None) -> None:
        super().__init__(problem, path)
        self.seq = seq
