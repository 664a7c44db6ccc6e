"""The parts of a tape as values: bytes in, values out, no I/O."""

from tapehead.format import jsontext, kinds
from tapehead.format.label import MAGIC, Label
from tapehead.format.limits import FRAME_SIZE_MAX
from tapehead.format.text import BOM, SCRUB_MARKER, decode_text, encodable
from tapehead.format.wording import merge_ranges, name_frames, name_voided, plural

__all__ = [
    "BOM",
    "FRAME_SIZE_MAX",
    "MAGIC",
    "SCRUB_MARKER",
    "Label",
    "decode_text",
    "encodable",
    "jsontext",
    "kinds",
    "merge_ranges",
    "name_frames",
    "name_voided",
    "plural",
]
