import pytest

from tests.cli.conftest import _in_an_empty_folder, cli  # noqa: F401
from tests.query import support


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    """A folder that tests only read, and its tapes."""
    folder = tmp_path_factory.mktemp("shelf")
    return folder, support.shelf(folder)
