"""Copies the beginning of a session to a new tape."""

import os

from tapehead import DamagedTapeError, Frame, Reader
from tapehead.engine import OnDamage, building
from tapehead.format import jsontext
from tapehead.messages import CallKey, CallState, encode_states
from tapehead.session import frames


def fork(
    parent: Reader, path: str | os.PathLike[str], at: int, states: dict[CallKey, CallState], on_damage: OnDamage | None
) -> None:
    """Write the frames up to `at`, then a mending frame for the calls that the parent may have run."""
    # A Store's key belongs to the parent's file.
    meta = {key: value for key, value in parent.label.meta.items() if key != "tape.key"}
    meta["parent"] = {"id": parent.label.id, "path": parent.absolute_path, "at": at}
    with building(path, durability="buffered", meta=meta) as child:

        def fill(error: DamagedTapeError) -> None:
            if on_damage is None:
                raise error
            on_damage(error)
            lost = jsontext.dumps({"offset": error.offset, "start": error.lost.start, "stop": error.lost.stop})
            for seq in range(len(child), min(error.lost.stop, at + 1)):
                child.copy_frame(Frame(seq, parent.label.created, frames.LOST, lost))

        for frame in parent.replay(0, at + 1, internal=True, on_damage=fill):
            if frame.kind == frames.REPAIR and parent.may_have_lost(frame) and not child.may_have_lost(frame):
                # Release 1 did not record this in a repair, and the fork gets no void to judge by.
                frame = Frame(frame.seq, frame.time, frame.kind, jsontext.dumps(frame.json() | {"may_have_lost": True}))
            child.copy_frame(frame)
        if states:
            child.append_json({"states": encode_states(states)}, kind=frames.MEND)
