"""What the wrappers of the providers' clients share."""

from collections.abc import Callable
from typing import Any, Protocol

from tapehead.messages import Json as Json
from tapehead.session import Context
from tapehead.session.loop import Model


class BrokenStreamError(ConnectionError):
    """The provider failed, or stopped, before its response was whole."""


class Accumulator(Protocol):
    def add(self, chunk: Any, /) -> None: ...

    def response(self) -> Any:
        """The whole response, or None if its end has not come."""


def check_dialect(context: Context, dialect: str) -> None:
    if context.dialect != dialect:
        raise ValueError(f"this model speaks the {dialect!r} dialect, but the session's is {context.dialect!r}")


def make_model(
    create: Callable[..., Any],
    request: Callable[[Context], Json],
    accumulator: type[Accumulator] | None,
    finish: Callable[[Any], Any],
    *,
    is_async: bool,
) -> Model:
    """A model that calls `create`, and streams if it has an accumulator."""

    def whole(gathered: Accumulator) -> Any:
        if (response := gathered.response()) is None:
            raise BrokenStreamError("the stream ended before the response did")
        return finish(response)

    def model(context: Context, delta: Callable[[Any], None]) -> Any:
        if accumulator is None:
            return finish(create(**request(context)))
        gathered = accumulator()
        with create(**request(context), stream=True) as chunks:
            for chunk in chunks:
                gathered.add(chunk)
                delta(chunk)
        return whole(gathered)

    async def amodel(context: Context, delta: Callable[[Any], None]) -> Any:
        if accumulator is None:
            return finish(await create(**request(context)))
        gathered = accumulator()
        async with await create(**request(context), stream=True) as chunks:
            async for chunk in chunks:
                gathered.add(chunk)
                delta(chunk)
        return whole(gathered)

    return amodel if is_async else model
