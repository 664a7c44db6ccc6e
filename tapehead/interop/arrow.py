from tapehead.query.arrow import SCHEMA, scan, write_parquet

__all__ = ["SCHEMA", "scan", "write_parquet"]
