"""Copies the beginning of a session to a new tape."""

import os

from tapehead import Reader
from tapehead.engine import OnDamage, building, frames_for_copy
from tapehead.format import kinds, lineage
from tapehead.messages import CallKey, CallState, encode_states
from tapehead.session import frames


def fork(
    parent: Reader, path: str | os.PathLike[str], at: int, states: dict[CallKey, CallState], on_damage: OnDamage | None
) -> None:
    """Write the frames up to `at`, then a mending frame for the calls that the parent may have run."""
    # A Store's key belongs to the parent's file.
    meta = {key: value for key, value in lineage.meta_for_copy(parent.label.meta).items() if key != kinds.KEY_FIELD}
    meta["parent"] = {"id": parent.label.id, "path": parent.absolute_path, "at": at}
    with building(path, durability="buffered", meta=meta) as child:
        for frame in frames_for_copy(parent, at + 1, on_damage):
            child.copy_frame(frame)
        if states:
            child.append_json({"states": encode_states(states)}, kind=frames.MEND)
