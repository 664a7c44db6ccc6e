import asyncio

import pytest

from tapehead.session import Session, arun, run
from tests.session.speak import DIALECTS


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.tape"


@pytest.fixture
def s(path, dialect):
    with Session(path, dialect=dialect) as session:
        yield session


@pytest.fixture(params=["run", "arun"])
def loop(request):
    return run if request.param == "run" else lambda *args, **options: asyncio.run(arun(*args, **options))
