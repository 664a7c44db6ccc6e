"""What a format says of a record, besides its messages."""

import pytest

from tapehead.messages import Shell
from tapehead.transcripts import Usage, format_named

CLAUDE_USAGE = {"input_tokens": 3, "output_tokens": 5, "cache_read_input_tokens": 7, "cache_creation_input_tokens": 2}
CODEX_USAGE = {
    "last_token_usage": {"input_tokens": 10, "cached_input_tokens": 7, "output_tokens": 5},
    "total_token_usage": {"total_tokens": 99},
}
CHAT_USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 7}}
USAGES = {
    "claude-code": ({"message": {"id": "r", "model": "m", "usage": CLAUDE_USAGE}}, Usage(3, 5, 7, 2, "m", "r")),
    "codex": ({"type": "event_msg", "payload": {"info": CODEX_USAGE}}, Usage(3, 5, 7, response="99")),
    "pi": ({"message": {"usage": {"input": 3, "output": 5, "cacheRead": 7, "cacheWrite": 2}}}, Usage(3, 5, 7, 2)),
    "openai-chat": ({"usage": CHAT_USAGE}, Usage(3, 5, 7)),
}


@pytest.mark.parametrize("name", USAGES)
def test_usage_counts_each_token_once(name):
    record, usage = USAGES[name]
    assert format_named(name).usage(record) == usage
    assert format_named(name).usage({"message": 1, "payload": [], "usage": "none"}) is None


def shell_of(name, kind, **message):
    (event,) = format_named(name).events({"type": kind, "message": message}, None, 0)
    return event.shell


def test_a_command_that_the_user_ran_is_data_on_the_event():
    assert shell_of("pi", "message", role="bashExecution", command="a\nb", output="c") == Shell("a\nb", "c")
    assert shell_of("claude-code", "user", content="<bash-input>ls</bash-input>") == Shell("ls")
    assert shell_of("claude-code", "user", content="<bash-stdout>a</bash-stdout>") == Shell(output="\na\n")


def test_typed_words_are_not_taken_for_a_command():
    assert shell_of("pi", "message", role="user", content="The user ran a command.\n$ ls\n") is None
