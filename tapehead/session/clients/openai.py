"""Models for `tapehead.session.run` and `arun`, made from the official `openai` client.

An async client gives an async model. Keywords other than `stream` go into every request.
"""

from collections.abc import Callable
from typing import Any

from tapehead.extras import require
from tapehead.messages import text_of
from tapehead.session import Context
from tapehead.session.clients.base import Accumulator, BrokenStreamError, Json, check_dialect, make_model
from tapehead.session.loop import Model

__all__ = ["BrokenStreamError", "chat", "responses"]

_sdk = require("openai", "openai")


def chat(client: Any, model: str, *, stream: bool = True, **params: Any) -> Model:
    """Chat Completions, for the `openai` dialect. Each delta is a ChatCompletionChunk."""
    if stream:
        params.setdefault("stream_options", {"include_usage": True})

    def request(context: Context) -> Json:
        check_dialect(context, "openai")
        system = [{"role": "system", "content": context.system}] if context.system else []
        tools = {"tools": context.tools} if context.tools else {}
        return {"model": model, "messages": system + context.messages, **tools, **params}

    return _model(client, client.chat.completions.create, request, _Chunks if stream else None, _same)


def responses(client: Any, model: str, *, stream: bool = True, **params: Any) -> Model:
    """Responses, for the `responses` dialect. Each delta is a ResponseStreamEvent."""

    def request(context: Context) -> Json:
        check_dialect(context, "responses")
        system = {"instructions": text_of(context.system)} if context.system else {}
        tools = {"tools": context.tools} if context.tools else {}
        return {"model": model, "input": context.messages, **system, **tools, **params}

    return _model(client, client.responses.create, request, _Events if stream else None, _with_output)


def _model(
    client: Any,
    create: Callable[..., Any],
    request: Callable[[Context], Json],
    accumulator: type[Accumulator] | None,
    finish: Callable[[Any], Any],
) -> Model:
    return make_model(create, request, accumulator, finish, is_async=isinstance(client, _sdk.AsyncOpenAI))


class _Chunks:
    def __init__(self) -> None:
        self._state = require("openai.lib.streaming.chat", "openai").ChatCompletionStreamState()
        self._finished = False

    def add(self, chunk: Any) -> None:
        self._state.handle_chunk(chunk)
        self._finished = self._finished or any(choice.finish_reason for choice in chunk.choices)

    def response(self) -> Any:
        if not self._finished:
            return None
        completion = self._state.current_completion_snapshot
        for choice in completion.choices:
            choice.message.role = "assistant"  # compatible servers leave it out, or repeat it in every chunk
            for call in choice.message.tool_calls or ():
                if call.function is not None and call.function.arguments is None:
                    call.function.arguments = ""
        return completion


class _Events:
    def __init__(self) -> None:
        self._response: Any = None

    def add(self, event: Any) -> None:
        if event.type == "error":
            raise BrokenStreamError(f"the response failed: {event.message}")
        if event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event.response

    def response(self) -> Any:
        return self._response


def _same(completion: Any) -> Any:
    return completion


def _with_output(response: Any) -> Any:
    if response.error is not None:
        raise BrokenStreamError(f"the response failed: {response.error.message}")
    if not response.output:
        raise BrokenStreamError(f"the response is {response.status}, with no item: {response.incomplete_details}")
    return response
