"""Messages on a tape."""
