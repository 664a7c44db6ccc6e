from tests.session.conftest import dialect, path, s

__all__ = ["dialect", "path", "s"]
