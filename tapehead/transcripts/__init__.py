"""JSONL files and agents' transcripts, onto tapes and back. docs/importing.md is the manual."""

from tapehead.transcripts.appending import append_lines
from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.exporting import export, export_file
from tapehead.transcripts.facts import title_of, usage_of
from tapehead.transcripts.finding import find_transcripts, is_placed_for, look_at, related, usual_key
from tapehead.transcripts.formats import (
    FORMATS,
    REGISTERED,
    Action,
    Format,
    Hooks,
    Link,
    Outcome,
    SessionInfo,
    Usage,
    counts,
    format_named,
    harnesses,
    register,
)
from tapehead.transcripts.frame_cache import FrameCache
from tapehead.transcripts.importing import Imported, import_file
from tapehead.transcripts.keeping import is_kept, keep
from tapehead.transcripts.missing import unkept
from tapehead.transcripts.notes import read_note, write_note
from tapehead.transcripts.origin import first_origin, key_of
from tapehead.transcripts.parents import later_reverts, parent_of, taken_back_by, taken_back_from
from tapehead.transcripts.parts import (
    COMPACTION_KINDS,
    KINDS,
    LINK_KINDS,
    PLAIN,
    REWIND_KINDS,
    SETUP_KINDS,
    SOURCE,
    skip_damage,
)
from tapehead.transcripts.reading import dialect_of, format_at, links, read, session_of
from tapehead.transcripts.records import as_text
from tapehead.transcripts.restoring import Restored, restore_tapes
from tapehead.transcripts.stores import NOT_RECALLED, import_all, import_into

__all__ = [
    "COMPACTION_KINDS",
    "FORMATS",
    "KINDS",
    "LINK_KINDS",
    "NOT_RECALLED",
    "PLAIN",
    "REGISTERED",
    "REWIND_KINDS",
    "SETUP_KINDS",
    "SOURCE",
    "Action",
    "Format",
    "FrameCache",
    "Hooks",
    "Imported",
    "Link",
    "Outcome",
    "Restored",
    "SessionInfo",
    "SourceError",
    "Usage",
    "append_lines",
    "as_text",
    "counts",
    "dialect_of",
    "export",
    "export_file",
    "find_transcripts",
    "first_origin",
    "format_at",
    "format_named",
    "harnesses",
    "import_all",
    "import_file",
    "import_into",
    "is_kept",
    "is_placed_for",
    "keep",
    "key_of",
    "later_reverts",
    "links",
    "look_at",
    "parent_of",
    "read",
    "read_note",
    "register",
    "related",
    "restore_tapes",
    "session_of",
    "skip_damage",
    "taken_back_by",
    "taken_back_from",
    "title_of",
    "unkept",
    "usage_of",
    "usual_key",
    "write_note",
]
