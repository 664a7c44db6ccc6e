"""The transcript formats, one file each."""
