"""What the framework adapters share: open writers, folded views of tapes, and threads to wait in."""
