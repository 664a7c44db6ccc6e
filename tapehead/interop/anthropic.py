from tapehead.session.clients.anthropic import BrokenStreamError, messages

__all__ = ["BrokenStreamError", "messages"]
