"""What a command that works on whole tapes, such as `heal` or `pack`, reports for each."""

from typing import Any, Literal, Self

import msgspec


class TapeResult(msgspec.Struct, frozen=True):
    path: str
    status: Literal["done", "unchanged", "diverged", "damaged", "locked"]
    bytes: int = 0
    """How many bytes the work restored, saved, moved or removed."""
    problem: str = ""
    """Why the work could not be done, and what to do next. It is empty if the status says enough."""

    @classmethod
    def locked(cls, path: str) -> Self:
        return cls(path, "locked", problem="It has a writer. Try again once that has finished.")

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in as_json(self).items() if name != "problem" or value}


def as_json(result: msgspec.Struct) -> dict[str, Any]:
    """A result's fields as JSON values, with each range as {"start", "stop"}."""

    def convert(value: Any) -> Any:
        if isinstance(value, range):
            return {"start": value.start, "stop": value.stop}
        if isinstance(value, list):
            return [convert(item) for item in value]
        return as_json(value) if isinstance(value, msgspec.Struct) else value

    return {name: convert(value) for name, value in msgspec.structs.asdict(result).items()}
