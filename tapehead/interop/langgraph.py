from tapehead.adapters.langgraph import TapeSaver

__all__ = ["TapeSaver"]
