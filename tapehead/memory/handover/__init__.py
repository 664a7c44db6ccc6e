"""Sum up a session, or a window of time, for whoever takes the work over."""

from tapehead.memory.handover.collect import QUICK_COUNT, for_session_start, hand_over
from tapehead.memory.handover.report import Handover, item_line

__all__ = ["QUICK_COUNT", "Handover", "for_session_start", "hand_over", "item_line"]
