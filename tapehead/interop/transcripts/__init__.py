"""JSONL files and agents' transcripts, onto tapes and back. docs/importing.md is the manual."""

from tapehead.interop.transcripts.errors import SourceError
from tapehead.interop.transcripts.exporting import export
from tapehead.interop.transcripts.importing import Imported, import_file
from tapehead.interop.transcripts.stores import import_into
from tapehead.session.sources.frames import FORMATS

__all__ = ["FORMATS", "Imported", "SourceError", "export", "import_file", "import_into"]
