"""The frames of a fork into another dialect."""

from collections.abc import Iterator

from tapehead.format import jsontext
from tapehead.messages import RUNNABLE, CallKey, CallState, CallTable, Message, Translation, encode_states
from tapehead.session import frames
from tapehead.session.incoming import Incoming


def frames_of(translation: Translation, changed: dict[CallKey, CallState]) -> Iterator[tuple[str, bytes]]:
    """Each frame's kind and payload, from frame 0 on. `changed` has new states for calls of the parent."""
    dialect = translation.dialect
    settings = {"system": translation.system, "tools": translation.tools}
    yield frames.CONFIG, jsontext.dumps_parsed({"dialect": dialect} | {k: v for k, v in settings.items() if v})
    table = CallTable()  # it gives each call its place on the new tape
    states: dict[CallKey, CallState] = {}  # of the calls that have no result
    for seq, entry in enumerate(translation.entries, 1):
        event = Message(dialect, entry.message, imported=False, joined=entry.joined)
        table.note_calls(seq, event, entry.calls)
        for call in entry.calls:
            state = changed.get(translation.origins[call].key, call.state)
            states[call.key] = state if state in RUNNABLE else "unknown"
            event.withheld |= call.withheld and state in RUNNABLE
        for result in entry.results:
            assert result.call is not None
            del states[result.call.key]
            event.answers, event.error = [(result.call.seq, result.call.nth)], result.error
        yield frames.MESSAGE, Incoming(event, ((), ()), jsontext.dumps_parsed(entry.message)).payload()
    for kind, held in ((frames.DEFER, ("deferred",)), (frames.MEND, ("not_run", "unknown"))):
        if these := {key: state for key, state in states.items() if state in held}:
            yield kind, jsontext.dumps({"states": encode_states(these)})
