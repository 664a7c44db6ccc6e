"""The real clients, aimed at a provider on loopback."""

import pytest

pytest.importorskip("anthropic")
pytest.importorskip("openai")

import anthropic
import openai

from tapehead.session.clients.anthropic import messages
from tapehead.session.clients.openai import chat, responses

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
TOOLS = {
    "openai": [{"type": "function", "function": {"name": "touch", "parameters": SCHEMA}}],
    "responses": [{"type": "function", "name": "touch", "parameters": SCHEMA, "strict": False}],
    "anthropic": [{"name": "touch", "input_schema": SCHEMA}],
}


def client_for(dialect, url, *, is_async=False):
    sdk = anthropic if dialect == "anthropic" else openai
    http = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(trust_env=False)
    options = {"api_key": "dummy", "max_retries": 0, "timeout": 30, "http_client": http}
    if dialect == "anthropic":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, **options)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", **options)


def model_for(dialect, client, stream):
    return {"openai": chat, "responses": responses, "anthropic": messages}[dialect](client, "m", stream=stream)
