"""Reading, writing, recovering and verifying tapes."""
