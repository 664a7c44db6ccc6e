"""The parts of a tape as values: bytes in, values out, no I/O."""
