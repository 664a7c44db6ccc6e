from tapehead.query.sql import connect

__all__ = ["connect"]
