from tapehead.adapters.claude_agent import TapeSessionStore

__all__ = ["TapeSessionStore"]
