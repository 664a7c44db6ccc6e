"""Reads what `sessions` and `usage` tell of one tape."""

import os

from tapehead import Reader
from tapehead.engine import OnDamage
from tapehead.memory import transcript
from tapehead.memory.listing import Listing
from tapehead.session import Response, changed_files, history
from tapehead.transcripts import skip_damage, title_of


def listing_of(tape: Reader, used: list[Response], on_damage: OnDamage = skip_damage) -> Listing | None:
    """None if the tape holds no conversation. `used` are its responses."""
    identity = transcript.identify(tape)
    folder = identity.folder
    format, request, start, end = "", "", None, 0.0
    files: dict[str, None] = {}
    for item in history(tape, on_damage=on_damage):
        if item.cut:  # it has the time of an import
            continue
        start, end = min(item.time, start or item.time), max(item.time, end)
        format = item.format or format
        if not request and not item.shell:
            request = item.typed
        call, result = (item.call, item) if item.type == "result" else (item, item.result)
        if call and result:
            changed = changed_files(call, result)
            files |= dict.fromkeys(os.path.normpath(os.path.join(folder, path)) for path in changed)
    if start is None:
        return None
    masker = transcript.Masker(tape, ())
    transcript.title(request, masker)  # the request may give away a secret that the name repeats
    return Listing(
        id=identity.key if identity.is_subagent else identity.session,
        format=format or "session",
        title=transcript.title(title_of(tape) or request, masker),
        folder=folder or None,
        start=start,
        end=end,
        models=list(dict.fromkeys(response.model for response in used if response.model)),
        files=list(files),
        parent=identity.session if identity.is_subagent else None,
    )
