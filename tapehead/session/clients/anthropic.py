"""A model for `tapehead.session.run` and `arun`, made from the official `anthropic` client."""

from collections.abc import Callable
from typing import Any

from tapehead.extras import require
from tapehead.session import Context
from tapehead.session.clients.base import BrokenStreamError, Json, check_dialect, make_model
from tapehead.session.loop import Model

__all__ = ["BrokenStreamError", "messages"]

_sdk = require("anthropic", "anthropic")


def messages(client: Any, model: str, *, max_tokens: int = 8192, stream: bool = True, **params: Any) -> Model:
    """Messages, for the `anthropic` dialect. Each delta is an event of the SDK's MessageStream.

    An async client gives an async model. Keywords other than `stream` go into every request.
    """

    def request(context: Context) -> Json:
        check_dialect(context, "anthropic")
        system = {"system": context.system} if context.system else {}
        tools = {"tools": context.tools} if context.tools else {}
        sent = _led_by_user(context.messages)
        more = _in_container(context.container, params)
        return {"model": model, "max_tokens": max_tokens, "messages": sent, **system, **tools, **more}

    def streamed(context: Context, delta: Callable[[Any], None]) -> Any:
        with client.messages.stream(**request(context)) as events:
            last = None
            for last in events:
                delta(last)
            return _finished(last)

    async def astreamed(context: Context, delta: Callable[[Any], None]) -> Any:
        async with client.messages.stream(**request(context)) as events:
            last = None
            async for last in events:
                delta(last)
            return _finished(last)

    is_async = isinstance(client.messages, _sdk.resources.AsyncMessages | _sdk.resources.beta.AsyncMessages)
    if stream:
        return astreamed if is_async else streamed
    return make_model(client.messages.create, request, None, lambda message: message, is_async=is_async)


def _finished(last_event: Any) -> Any:
    if last_event is None or last_event.type != "message_stop":
        raise BrokenStreamError("the stream ended before the response did")
    return last_event.message


def _in_container(container: str | None, params: Json) -> Json:
    """Code that waits for a tool's result goes on only in its own container."""
    given = params.get("container")
    if container is None or isinstance(given, str):
        return params
    return params | {"container": {"id": container} | given if isinstance(given, dict) else container}


def _led_by_user(sent: list[Json]) -> list[Json]:
    """Some hosts of these models refuse a conversation that the assistant begins."""
    if not sent or sent[0]["role"] != "assistant":
        return sent
    opening = sent[0]["content"][0]
    if isinstance(opening, dict) and opening["type"] == "compaction":  # nothing may come before it
        return sent
    return [{"role": "user", "content": "(start)"}, *sent]
