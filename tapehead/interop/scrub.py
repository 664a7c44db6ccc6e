from tapehead.scrub import Scrubbed, SecretError, scrub

__all__ = ["Scrubbed", "SecretError", "scrub"]
