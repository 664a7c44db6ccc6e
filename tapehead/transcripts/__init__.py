"""JSONL files and agents' transcripts, onto tapes and back. docs/importing.md is the manual."""

from tapehead.transcripts.appending import append_lines
from tapehead.transcripts.errors import SourceError
from tapehead.transcripts.exporting import export, export_file
from tapehead.transcripts.facts import title_of, usage_of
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
from tapehead.transcripts.missing import unkept
from tapehead.transcripts.parents import parent_of
from tapehead.transcripts.parts import (
    COMPACTION_KINDS,
    KINDS,
    LINK_KINDS,
    PLAIN,
    REWIND_KINDS,
    SETUP_KINDS,
    skip_damage,
)
from tapehead.transcripts.reading import dialect_of, format_at, links, read, session_of
from tapehead.transcripts.records import as_text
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
    "Action",
    "Format",
    "FrameCache",
    "Hooks",
    "Imported",
    "Link",
    "Outcome",
    "SessionInfo",
    "SourceError",
    "Usage",
    "append_lines",
    "as_text",
    "counts",
    "dialect_of",
    "export",
    "export_file",
    "format_at",
    "format_named",
    "harnesses",
    "import_all",
    "import_file",
    "import_into",
    "links",
    "parent_of",
    "read",
    "register",
    "session_of",
    "skip_damage",
    "title_of",
    "unkept",
    "usage_of",
]
