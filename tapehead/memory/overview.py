"""Reads what `sessions` and `usage` tell of one tape."""

import os
from contextlib import suppress
from datetime import UTC, datetime

from tapehead import Reader
from tapehead.engine import OnDamage
from tapehead.format import encodable
from tapehead.memory import transcript
from tapehead.memory.listing import Listing
from tapehead.memory.text import excerpt
from tapehead.session import Response, history
from tapehead.transcripts import session_of, skip_damage, title_of

_TITLE_SIZE = 60
_TITLE_READ_MAX = 20_000  # characters that are searched for secrets before the title is cut


def listing_of(tape: Reader, used: list[Response], on_damage: OnDamage = skip_damage) -> Listing | None:
    """None if the tape holds no conversation. `used` are its responses."""
    identity = transcript.identify(tape)
    folder = session_of(tape, identity.key).folder
    format, request, start, end = "", "", None, 0.0
    files: dict[str, None] = {}
    for item in history(tape, on_damage=on_damage):
        if item.cut:  # it has the time of an import
            continue
        start, end = min(item.time, start or item.time), max(item.time, end)
        format = item.format or format
        if not request and not item.shell:
            request = item.typed
        call = item.call if item.type == "result" else item if item.result else None
        if call and ((changed := call.action.files) or item.effects):
            outcome = (item.result or item).outcome
            if effects := (item.result or item).effects:
                changed = [path for effect in effects if not effect.failed for path in effect.files]
            elif outcome.failed or outcome.refusal is not None:
                continue
            files |= dict.fromkeys(os.path.normpath(os.path.join(folder, path)) for path in changed)
    if start is None:
        return None
    masker = transcript.Masker(tape, ())
    title = encodable(title_of(tape) or request)[:_TITLE_READ_MAX]
    for text in (request[:_TITLE_READ_MAX], title):
        masker.learn(text)
    return Listing(
        id=identity.key if identity.is_subagent else identity.session,
        format=format or "session",
        title=excerpt(masker.mask(title), [], _TITLE_SIZE),
        folder=folder or None,
        start=start,
        end=end,
        models=list(dict.fromkeys(response.model for response in used if response.model)),
        files=list(files),
        parent=identity.session if identity.is_subagent else None,
    )


def price(response: Response) -> float | None:
    """In US dollars, by the table that comes with genai-prices. None for a model that it does not know."""
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=response.input + response.cache_read + response.cache_write,
        output_tokens=response.output,
        cache_read_tokens=response.cache_read,
        cache_write_tokens=response.cache_write,
    )
    with suppress(LookupError, ValueError, OverflowError):
        when = datetime.fromtimestamp(response.time, UTC)
        return float(genai_prices.calc_price(usage, response.model, genai_request_timestamp=when).total_price)
    return None
