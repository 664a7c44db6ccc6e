from tapehead import transcripts
from tapehead.transcripts import Imported, SourceError, export, import_file, import_into

FORMATS = tuple(transcripts.FORMATS)  # it was a tuple in release 1

__all__ = ["FORMATS", "Imported", "SourceError", "export", "import_file", "import_into"]
