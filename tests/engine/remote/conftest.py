from tests.query.conftest import _in_an_empty_folder, cli, shelf  # noqa: F401
