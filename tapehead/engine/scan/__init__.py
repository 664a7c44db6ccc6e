"""The one parser behind reading, following, recovery and verify: a start goes in, and chunks and a result come out."""

from tapehead.engine.scan.buffers import Decoded, Scanned
from tapehead.engine.scan.decoding import Piece, decode, decode_one, merge_damage
from tapehead.engine.scan.judge import Search
from tapehead.engine.scan.parser import ANY_EPOCH, NUMBER_MAX, Event, Parser, Result, StrayParser
from tapehead.engine.scan.sources import Source, Sources
from tapehead.engine.scan.whole import decode_whole, skim_whole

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
    "decode_one",
    "decode_whole",
    "merge_damage",
    "skim_whole",
]
