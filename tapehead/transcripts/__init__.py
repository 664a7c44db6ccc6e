"""JSONL files and agents' transcripts, onto tapes and back. docs/importing.md is the manual."""

from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.exporting import export
from tapehead.transcripts.importing import Imported, import_file
from tapehead.transcripts.parts import FORMATS, PARTS, PLAIN, OnDamage, skip_damage
from tapehead.transcripts.records import as_dict, as_text, records
from tapehead.transcripts.stores import find_sources, import_into, is_other_json
from tapehead.transcripts.stream import BLOCK_SIZE, split_lines

__all__ = [
    "BLOCK_SIZE",
    "FORMATS",
    "PARTS",
    "PLAIN",
    "Imported",
    "OnDamage",
    "SourceError",
    "as_dict",
    "as_text",
    "export",
    "find_sources",
    "import_file",
    "import_into",
    "is_other_json",
    "records",
    "skip_damage",
    "split_lines",
]
