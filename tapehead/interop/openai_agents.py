from tapehead.adapters.openai_agents import TapeSession

__all__ = ["TapeSession"]
