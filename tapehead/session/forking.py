"""Copies the beginning of a session to a new tape."""

import os
from typing import TypeAlias

from tapehead import Reader
from tapehead.engine import OnDamage, building, frames_for_copy
from tapehead.format import kinds, lineage
from tapehead.messages import CallKey, CallState, CallTable, Conversation, Json, Translation, encode_states
from tapehead.session import frames, translating

Changes: TypeAlias = dict[str, dict[CallKey, CallState]]  # by the kind of frame that records them


def fork(
    parent: Reader,
    path: str | os.PathLike[str],
    at: int,
    changes: Changes,
    meta: Json | None,
    on_damage: OnDamage | None,
    translation: Translation | None,
) -> None:
    """Write the frames up to `at`, then those that change the states of the calls that are open there."""
    if meta is not None and not isinstance(meta, dict):
        raise TypeError(f"meta must be a dict, not {type(meta).__name__}")
    if "parent" in (meta or {}):
        raise ValueError('meta cannot have the key "parent", since a fork records its origin there')
    # A Store's key belongs to the parent's file.
    inherited = lineage.meta_for_copy(parent.label.meta)
    label = {key: value for key, value in inherited.items() if key != kinds.KEY_FIELD} | (meta or {})
    label["parent"] = {"id": parent.label.id, "path": parent.absolute_path, "at": at}
    if translation is not None:
        label["parent"] |= {"translated": translation.dialect, "left_out": dict(translation.left_out)}
    with building(path, durability="buffered", meta=label) as child:
        if translation is not None:
            for kind, payload in translating.frames_of(translation, changes[frames.MEND]):
                child.append(payload, kind=kind)
            return
        for frame in frames_for_copy(parent, at + 1, on_damage):
            child.copy_frame(frame)
        for kind, states in changes.items():
            if states:
                child.append_json({"states": encode_states(states)}, kind=kind)


def reopening(every: CallTable, then: Conversation) -> Changes:
    """The changes that let a fork run again the calls that were running, and the last response's unknown ones.

    Older unknown calls stay so, since the model has been told that they may have run.
    """
    running = [key for key, state in every.pending().items() if state == "dispatched"]
    unknown = [call.key for call in then.last_calls() if call.state == "unknown"]
    # No frame takes an unknown call straight to not_run (rule C4), so it goes by way of a dispatch.
    return {
        frames.DISPATCH: dict.fromkeys(unknown, "dispatched"),
        frames.MEND: dict.fromkeys(running + unknown, "not_run"),
    }
