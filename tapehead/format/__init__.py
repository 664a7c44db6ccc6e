"""The parts of a tape as values: bytes in, values out, no I/O."""

from tapehead.format import jsontext, kinds, lineage, references
from tapehead.format.codec import (
    FLUSH_MODE,
    LEVEL_MAX,
    LEVEL_MIN,
    decompress_each,
    history_size,
    one_shot_compressor,
    window_starter,
    zstd_functions,
)
from tapehead.format.label import (
    ID_SIZE,
    LEAD_SIZE,
    MAGIC,
    VERSION,
    BadLabelError,
    Label,
    NewerLabelError,
    declared_label_size,
    decode_label,
    encode_label,
    resembles_label,
)
from tapehead.format.limits import FRAME_SIZE_MAX, SEGMENT_SIZE_MAX, WINDOW_SIZE_MAX
from tapehead.format.seal import Place, Seal, decode_seal
from tapehead.format.text import BOM, SCRUB_MARKER, decode_text, encodable
from tapehead.format.wording import merge_ranges, name_frames, name_voided, plural

__all__ = [
    "BOM",
    "FLUSH_MODE",
    "FRAME_SIZE_MAX",
    "ID_SIZE",
    "LEAD_SIZE",
    "LEVEL_MAX",
    "LEVEL_MIN",
    "MAGIC",
    "SCRUB_MARKER",
    "SEGMENT_SIZE_MAX",
    "VERSION",
    "WINDOW_SIZE_MAX",
    "BadLabelError",
    "Label",
    "NewerLabelError",
    "Place",
    "Seal",
    "declared_label_size",
    "decode_label",
    "decode_seal",
    "decode_text",
    "decompress_each",
    "encodable",
    "encode_label",
    "history_size",
    "jsontext",
    "kinds",
    "lineage",
    "merge_ranges",
    "name_frames",
    "name_voided",
    "one_shot_compressor",
    "plural",
    "references",
    "resembles_label",
    "window_starter",
    "zstd_functions",
]
