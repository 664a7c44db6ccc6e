"""The tokens of each response on a tape, under names that a copy of the response shares."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import xxhash

from tapehead import Frame, Reader
from tapehead.engine import OnDamage
from tapehead.messages import Json, Message, clean
from tapehead.session import frames
from tapehead.transcripts import Usage, as_text, counts, skip_damage, usage_of

_KINDS_WITH_META = (frames.MESSAGE, "langgraph.checkpoint")  # the others state their usage in their records
_COUNT_MAX = 1 << 32  # no response is this large, and sums of such counts fit in 64 bits


class Response(NamedTuple):
    """No token is in two of the counts."""

    key: int  # the same on every tape that has a copy of this response
    seq: int
    time: float
    model: str
    input: int
    output: int
    cache_read: int
    cache_write: int


def responses(tape: Reader, on_damage: OnDamage | None = None) -> list[Response]:
    """Each response that used tokens, once. Those that were taken back count too, since they were paid for."""
    found: dict[int, Response] = {}
    unnamed = Counter[str]()
    for frame, usage in _stated(tape, on_damage):
        tokens = [
            n if 0 < n < _COUNT_MAX else 0 for n in (usage.input, usage.output, usage.cache_read, usage.cache_write)
        ]
        if not any(tokens):
            continue
        if not (name := usage.response):  # a copy keeps the time
            unnamed[name := f"{frame.time} {tokens}"] += 1
            name += str(unnamed[name])
        key = xxhash.xxh3_64_intdigest(name.encode(errors="replace")) >> 1
        first = found.get(key)
        # A response's count of output grows while it streams.
        if first is None or tokens[1] >= first.output:
            at = first or frame
            found[key] = Response(key, at.seq, at.time, clean(usage.model), *tokens)
    return list(found.values())


def precedence(tape: Reader) -> str:
    """A text that sorts an original before its copies and forks.

    A response that several tapes hold counts for the tape whose text sorts first.
    """
    forked = tape.label.created if "parent" in tape.label.meta else 0
    ends = (next(tape.replay(reverse=reverse, on_damage=skip_damage), None) for reverse in (False, True))
    times = (forked, *(frame.time if frame else 0 for frame in ends), tape.label.created)
    return " ".join(f"{time:018.6f}" for time in times)


def _stated(tape: Reader, on_damage: OnDamage | None) -> Iterator[tuple[Frame, Usage]]:
    yield from usage_of(tape, on_damage)
    for frame in tape.replay(kinds=_KINDS_WITH_META, on_damage=on_damage):
        for event in frames.events_of(tape, frame):
            if isinstance(event, Message) and event.meta and not event.again:
                yield frame, _in_meta(event.meta, event.response or "")


def _in_meta(meta: Json, response: str) -> Usage:
    """Anthropic counts cached tokens beside the input, and OpenAI's two APIs count them within it."""
    usage = meta.get("usage")
    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") if isinstance(usage, dict) else {}
    (cached,) = counts(details, "cached_tokens")
    read, written = counts(usage, "cache_read_input_tokens", "cache_creation_input_tokens")
    sent = max(counts(usage, "input_tokens", "prompt_tokens")) - cached
    made = max(counts(usage, "output_tokens", "completion_tokens"))
    return Usage(sent, made, cached or read, written, as_text(meta.get("model")), response)
