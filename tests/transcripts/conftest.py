import pytest

from tests.transcripts.support import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
