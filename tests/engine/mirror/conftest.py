import uuid

import pytest

from tests.cli.conftest import _in_an_empty_folder, cli  # noqa: F401
from tests.engine.mirror.rounds import Faults
from tests.query import servers


@pytest.fixture(scope="package")
def faults():
    return Faults()


@pytest.fixture(scope="package")
def bucket(faults):
    pytest.importorskip("moto")
    pytest.importorskip("s3fs")
    with servers.s3_bucket(faults.wrap) as bucket:
        yield bucket


@pytest.fixture
def s3(bucket):
    return f"s3://tapes/{uuid.uuid4().hex}"


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "mirror")


@pytest.fixture(params=["folder", "s3"])
def mirror(request):
    return request.getfixturevalue(request.param)
