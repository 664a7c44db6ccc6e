"""What a frame means to a session. Stored transcript lines and a Session's own frames both become these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

Json: TypeAlias = dict[str, Any]
CallState: TypeAlias = Literal["requested", "deferred", "dispatched", "returned", "not_run", "unknown"]
# How a response ended: whole, paused for another request, cut short by a limit, or halted for any other reason.
Ending: TypeAlias = Literal["whole", "paused", "cut", "halted"]


class CallKey(NamedTuple):
    """Names one call for good, although ids are used again."""

    seq: int
    id: str
    nth: int  # among the calls of that frame that have this id


@dataclass(slots=True)  # it is part of an Item, which callers pass to asdict
class Shell:
    """A command that the user ran, and its output. Some harnesses give each in a message of its own."""

    command: str | None = None
    output: str | None = None


@dataclass(slots=True)
class Effect:
    """One command or one change of files, of a call that did several things."""

    command: str
    files: list[str]
    output: str
    failed: bool
    status: int | None = None  # a command's exit status


class Message(msgspec.Struct, gc=False):
    """One message, or one Responses item, in the request form of its dialect."""

    dialect: str
    message: Json
    response: str | None = None  # shared by the parts of one response that was split over several frames
    error: bool = False  # its results are failures
    summary: bool = False  # it is the summary of the compaction before it
    meta: Json | None = None
    # These eight are for a Session's own frames; spec/sessions.md gives their meaning.
    imported: bool = True
    answers: Sequence[tuple[int, int] | None] = ()
    defer: Sequence[str] = ()
    withheld: bool = False
    marks: int = 0
    joined: bool = False
    refused: bool = False
    after: int | None = None
    encodable: bool = False  # it is known to have no lone surrogate
    unmarked: bool = False  # it is known to have no marker of scrubbing that matters
    again: bool = False  # it repeats a message from before the source was rewritten
    notice: bool = False  # the harness wrote it in the user's name
    shell: Shell | None = None  # it tells the model of a command that the user ran
    unsent: bool = False  # it broke off, and the harness leaves it out of later requests
    interrupted: bool = False  # its results' calls were stopped, and may have run
    effects: Sequence[Effect] = ()  # what its result's call did


class Configure(msgspec.Struct):
    """Sets `system`, `tools` or both: whichever `settings` has."""

    dialect: str
    settings: Json
    meta: Json | None = None


class Restart(msgspec.Struct):
    """A new run begins, with no messages, system prompt or tools."""

    dialect: str
    cut: bool = False  # an imported source has lost all its lines


class Compaction(msgspec.Struct):
    """The context becomes `messages`, and then what it held from the frame `keep_from` on, if one is named."""

    dialect: str
    messages: Sequence[Json] = ()
    keep_from: int | None = None
    summary: str = ""  # for people; the model sees only `messages`
    setup: Sequence[int] | None = None  # the frames that hold the settings, where the writer knew them


class Rewind(msgspec.Struct):
    """The context goes back to what it was just after the frame `to`."""

    to: int
    dialect: str | None = None
    cut: bool = False  # an imported source has lost the lines after `to`


class Replace(msgspec.Struct):
    """The model sees `message` in place of the frame `target`, or the original again."""

    dialect: str
    target: int
    message: Json | None


class Change(msgspec.Struct):
    """Calls enter a state."""

    state: CallState
    calls: Sequence[CallKey]


class Aborted(msgspec.Struct):
    """A response broke off while it was streaming."""

    error: str


class SideFile(msgspec.Struct):
    """A file that the harness kept beside its transcript. It is no part of the context."""

    path: str
    text: str


class Lost(msgspec.Struct):
    """Frames are missing here, and any of them may have been a dispatch."""

    frames: range  # for a void or a torn tail, whose numbers are used again, an empty range at its place
    voided: int = 0  # how many whole frames lie in that void or tail


Event: TypeAlias = Message | Configure | Restart | Compaction | Rewind | Replace | Change | Aborted | SideFile | Lost
