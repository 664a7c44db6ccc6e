from tapehead.session.clients.openai import BrokenStreamError, chat, responses

__all__ = ["BrokenStreamError", "chat", "responses"]
