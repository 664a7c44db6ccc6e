"""The one parser behind reading, following, recovery and verify: a start goes in, and chunks and a result come out."""

from tapehead.engine.scan.buffers import Decoded, Scanned
from tapehead.engine.scan.decoding import Piece, decode, merge_damage
from tapehead.engine.scan.judge import Search
from tapehead.engine.scan.parser import ANY_EPOCH, NUMBER_MAX, Event, Parser, Result, StrayParser
from tapehead.engine.scan.sources import Source, Sources

__all__ = [
    "ANY_EPOCH",
    "NUMBER_MAX",
    "Decoded",
    "Event",
    "Parser",
    "Piece",
    "Result",
    "Scanned",
    "Search",
    "Source",
    "Sources",
    "StrayParser",
    "decode",
    "merge_damage",
]
