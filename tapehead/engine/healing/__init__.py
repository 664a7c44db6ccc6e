"""Parity, and working out which bytes of a tape can be restored. Only `Plan.restore` writes."""

from tapehead.engine.healing.hints import Hints, would_help
from tapehead.engine.healing.overlay import Overlay, Sized
from tapehead.engine.healing.parity import uncovered
from tapehead.engine.healing.plan import Plan
from tapehead.engine.healing.survey import Start, label_of

__all__ = ["Hints", "Overlay", "Plan", "Sized", "Start", "label_of", "uncovered", "would_help"]
