from tapehead.scrub.secrets import MARKER, mask

__all__ = ["MARKER", "mask"]
