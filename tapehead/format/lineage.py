"""Which tapes a tape has taken the place of, as its label records them."""

from typing import Annotated, Any

import msgspec

from tapehead.format.label import ID_SIZE, Label, encode_label

_FIELD = "tape.replaces"
_REMEMBERED_MAX = 64


class _Replaced(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]
    frames: Annotated[int, msgspec.Meta(ge=0)]


def replaced(label: Label) -> dict[str, int]:
    """The id of each tape that this one replaced, the latest first, and how many frames it had then."""
    try:
        return {old.id: old.frames for old in msgspec.convert(label.meta.get(_FIELD, []), list[_Replaced])}
    except msgspec.ValidationError:
        return {}


def meta_for_copy(meta: dict[str, Any]) -> dict[str, Any]:
    """A fork or a salvaged copy may lack frames, so it has replaced nothing."""
    return {key: value for key, value in meta.items() if key != _FIELD}


def meta_for_replacement(meta: dict[str, Any], old: Label, frames: int) -> dict[str, Any]:
    """`meta` with the tape `old` and those that it replaced. The earliest are left out if the label has no room."""
    meta = meta_for_copy(meta)
    tapes = [{"id": id_, "frames": count} for id_, count in ({old.id: frames} | replaced(old)).items()]
    for kept in range(min(len(tapes), _REMEMBERED_MAX), 0, -1):
        longer = meta | {_FIELD: tapes[:kept]}
        try:
            encode_label(bytes(ID_SIZE), 0, longer)
        except ValueError:
            continue
        return longer
    return meta
