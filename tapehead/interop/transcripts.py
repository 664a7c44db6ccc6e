from tapehead.transcripts import FORMATS, Imported, SourceError, export, import_file, import_into

__all__ = ["FORMATS", "Imported", "SourceError", "export", "import_file", "import_into"]
