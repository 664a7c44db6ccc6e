import asyncio
import shutil

import pytest

from tapehead import TapeWarning
from tapehead.adapters.writers import writers
from tests.adapters.drivers import DRIVERS


@pytest.mark.parametrize("framework", DRIVERS)
def test_a_session_moves_between_machines_and_is_deleted_on_all(framework, tmp_path):
    pytest.importorskip(framework)
    a, b = (DRIVERS[framework](tmp_path / name, mirror=tmp_path / "mirror", durability="sync") for name in "ab")

    async def main():
        await a.add("s", "one")
        assert await b.read("s") == ["one"]
        writers.close_idle()
        await b.add("s", "two")
        writers.close_idle()
        shutil.rmtree(tmp_path / "b")
        assert await a.read("s") == await b.read("s") == ["one", "two"]
        await a.delete("s")
        with pytest.warns(TapeWarning, match="removed from the mirror"):
            assert await b.read("s") == []
        await b.add("s", "three")
        assert await a.read("s") == ["three"]
        writers.close_idle()

    asyncio.run(main())
