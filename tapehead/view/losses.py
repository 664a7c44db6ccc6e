"""Says what a tape has lost, and how to get back what can still be read."""

from typing import NamedTuple

from tapehead import DamagedTapeError, Frame, Reader, Torn
from tapehead.format import kinds, name_frames, name_voided, plural
from tapehead.view.entries import Entry, Part

_SALVAGE = '"tapehead salvage --voids TAPE NEW.tape" copies them to NEW.voids.tape.'
_MAY_HAVE_HELD = "That is more than one unfinished write, so frames may have been lost there."


class Loss(NamedTuple):
    """A place at which something happened to the tape."""

    type: str  # of its entry
    frames: range  # those that are lost; or an empty range at the place of a torn tail, whose numbers are used again
    text: str = ""  # for a torn tail or its repair
    time: float | None = None
    costs_frames: bool = True

    def entry(self) -> Entry:
        are = f"{name_frames(self.frames).capitalize()} {'is' if len(self.frames) == 1 else 'are'}"
        if self.type == "damage":
            text = f'{are} damaged and cannot be read. "tapehead verify" says whether the tape can be healed.'
        else:
            text = self.text or f"{are} lost. The tape that this one was copied from was damaged there."
        entry = Entry(self.frames.start, self.type, self.time, parts=[Part("text", text)], brief=text)
        entry.untimed, entry.costs_frames = True, self.costs_frames
        return entry

    def joined(self, later: "Loss") -> "Loss | None":
        """One loss for both, if the later one goes on where this one ends."""
        if self.type == later.type and self.frames and later.frames and self.frames.stop == later.frames.start:
            return self._replace(frames=range(self.frames.start, later.frames.stop))
        return None

    def of_result(self) -> str:
        """What to say of a call that was waiting for its result here."""
        if self.frames:
            return f"Its result is lost, as {name_frames(self.frames)} cannot be read. The call may have run."
        return f"Any result that it had is lost with the torn tail at frame {self.frames.start}. The call may have run."


def of_damage(error: DamagedTapeError, numbers: range) -> Loss | None:
    frames = range(max(error.lost.start, numbers.start), min(error.lost.stop, numbers.stop))
    return Loss("damage", frames) if frames else None


def of_frame(tape: Reader, frame: Frame) -> Loss | None:
    if frame.kind == kinds.LOST:
        return Loss("lost", range(frame.seq, frame.seq + 1))
    if frame.kind != kinds.REPAIR or not (void := kinds.read_repair(frame.data)):
        return None
    costs = bool(void.frames) or tape.may_have_lost(frame)
    text = f"A torn tail of {plural(void.end - void.offset, 'byte')} was closed here. {_held(void.frames, costs)}"
    return Loss("repair", range(frame.seq, frame.seq), text, frame.time, costs)


def of_tail(tape: Reader, torn: Torn) -> Loss:
    costs = bool(torn.frames) or tape.may_have_lost()
    text = f"The last {plural(torn.end - torn.offset, 'byte')} of the tape cannot be read. {_held(torn.frames, costs)}"
    return Loss("torn", range(len(tape), len(tape)), f'{text} "tapehead recover" closes the tail.', None, costs)


def _held(frames: int, may_have_lost: bool) -> str:
    if frames:
        return f"Those bytes hold {plural(frames, 'whole frame')}. {_SALVAGE}"
    return _MAY_HAVE_HELD if may_have_lost else "It was one unfinished write, and no frame was lost."


def describe_voids(tape: Reader) -> str:
    """A sentence on what the whole tape's voids hold, or "" if they hold nothing."""
    voids = tape.voids()
    held = name_voided(sum(void.frames for void in voids), [start for void in voids for start in void.other_tapes])
    return f'The tape has {held} in voids, which "tapehead salvage --voids" copies out.' if held else ""
