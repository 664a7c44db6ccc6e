"""A checkpointer for LangGraph. spec/adapters.md has the frames."""

from tapehead.extras import require

require("langgraph.checkpoint.base", "langgraph")

from tapehead.adapters.langgraph.saver import TapeSaver  # noqa: E402

__all__ = ["TapeSaver"]
