"""What can go wrong with a tape. Each message names the file, the cause and the next step."""


class TapeError(Exception):
    """The base of tapehead's errors. Its text is "path: problem. Hint."

    `problem` says what is wrong, and `hint` what to do about it, or is empty. `path` is the tape's, if there is one.
    """

    def __init__(self, message: str, path: str | None = None, *, hint: str = "") -> None:
        text = f"{message.removesuffix('.')}. {hint}" if hint else message
        super().__init__(text if path is None else f"{path}: {text}")
        self.problem, self.hint, self.path = message, hint, path


class NotATapeError(TapeError):
    """The file is something else."""


class UnsupportedVersionError(TapeError):
    """The tape needs a newer tapehead."""


class TapeLockedError(TapeError):
    """Another writer has the tape."""


class DamagedTapeError(TapeError):
    """Bytes that were on the disk have changed. `lost` holds the frames' numbers, `offset` the first bad byte."""

    def __init__(
        self, message: str, path: str | None = None, lost: range = range(0), offset: int = 0, *, hint: str = ""
    ) -> None:
        super().__init__(message, path, hint=hint)
        self.lost = lost
        self.offset = offset


class TapeRewoundError(TapeError):
    """Frames that a reader has seen are no longer on the tape."""


class FrameTooLargeError(TapeError, ValueError):
    """A frame or batch is over the limit. Nothing of it was written."""


class WriterFailedError(TapeError):
    """A write or a sync failed, which ends the writer. Opening the tape again recovers it."""


class TapeDivergedError(WriterFailedError):
    """A tape and its copy in a mirror have gone different ways, as when another machine has continued it."""


class TapeWarning(UserWarning):
    """Frames are missing from an answer, though the work could go on."""


class VoidedFramesWarning(TapeWarning):
    """Opening a tape to write has voided whole frames, or a second tape, that lay in its torn tail."""


# What one file can cause, so that work on many can go on with the next.
OF_ONE_FILE = (TapeError, OSError, MemoryError, RecursionError)
