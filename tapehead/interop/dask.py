from tapehead.query.dask import read_tapes, verify_tapes

__all__ = ["read_tapes", "verify_tapes"]
