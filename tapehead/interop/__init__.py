"""Other people's files and frameworks. Each module is imported by name, since most need an extra."""
