"""Takes secrets out of a tape, or out of a text. docs/scrubbing.md is the manual."""

from tapehead.scrub.dropped import WouldDropError
from tapehead.scrub.finder import SecretError
from tapehead.scrub.rewrite import Scrubbed, scrub
from tapehead.scrub.secret_file import read_secrets
from tapehead.scrub.secrets import MARKER, find_secrets, is_distinctive, mask

__all__ = [
    "MARKER",
    "Scrubbed",
    "SecretError",
    "WouldDropError",
    "find_secrets",
    "is_distinctive",
    "mask",
    "read_secrets",
    "scrub",
]
