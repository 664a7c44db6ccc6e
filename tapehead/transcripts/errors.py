from tapehead import TapeError


class SourceError(TapeError):
    """A source cannot be read, or does not belong on the tape. What was imported before it stays."""
