"""Takes secrets out of a tape. docs/scrubbing.md is the manual."""

from tapehead.scrub._dropped import WouldDropError
from tapehead.scrub._finder import SecretError
from tapehead.scrub._rewrite import Scrubbed, scrub

__all__ = ["Scrubbed", "SecretError", "WouldDropError", "scrub"]
