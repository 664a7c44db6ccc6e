"""The format's limits, in bytes."""

from tapehead._scan import lib

FRAME_SIZE_MAX: int = lib.TH_FRAME_SIZE_MAX
WINDOW_SIZE_MAX: int = lib.TH_WINDOW_SIZE_MAX
LABEL_SIZE_MAX = 64 * 1024
SEGMENT_SIZE_MAX = FRAME_SIZE_MAX
