"""Takes secrets out of a tape. docs/scrubbing.md is the manual."""

from tapehead.scrub.dropped import WouldDropError
from tapehead.scrub.finder import SecretError
from tapehead.scrub.rewrite import Scrubbed, scrub

__all__ = ["Scrubbed", "SecretError", "WouldDropError", "scrub"]
