from tapehead.scrub import MARKER, mask

__all__ = ["MARKER", "mask"]
