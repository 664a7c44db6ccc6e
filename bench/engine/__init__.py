"""The engine beside its peers. `python -m bench.engine --help` says how to run it."""
