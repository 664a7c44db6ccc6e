"""Takes secrets out of a tape. docs/scrubbing.md is the manual."""

from tapehead.interop.scrub._dropped import WouldDropError
from tapehead.interop.scrub._finder import SecretError
from tapehead.interop.scrub._rewrite import Scrubbed, scrub

__all__ = ["Scrubbed", "SecretError", "WouldDropError", "scrub"]
