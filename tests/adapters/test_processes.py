"""What every adapter must survive. Children are forked, so that a framework is imported once."""

import asyncio
import itertools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

import tapehead
from tapehead.adapters import states, writers
from tests.adapters.drivers import DRIVERS

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")


@pytest.fixture(params=DRIVERS)
def make(request, tmp_path, restart):
    pytest.importorskip(request.param)
    DRIVERS[request.param](tmp_path)
    return lambda **options: DRIVERS[request.param](tmp_path / "store", **options)


@pytest.fixture
def start():
    children = []

    def run(function):
        children.append(FORK.Process(target=lambda: asyncio.run(function())))
        children[-1].start()
        return children[-1]

    yield run
    for child in children:
        child.kill()
        child.join()


def finish(child):
    child.join(120)
    assert child.exitcode == 0


def only_tape(tmp_path):
    [path] = (tmp_path / "store").glob("*.tape")
    return path


def test_kill_9_loses_nothing_acknowledged(make, start, tmp_path):
    expected = []
    for life, count in enumerate([1, 30, 7]):
        acknowledged = FORK.Value("i", 0, lock=False)

        async def write(life=life, acknowledged=acknowledged):
            driver = make()
            for n in itertools.count():
                await driver.add("s", f"{life}-{n}")
                acknowledged.value = n + 1

        child = start(write)
        while acknowledged.value < count:
            assert child.is_alive()
            time.sleep(0.001)
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        with only_tape(tmp_path).open("ab") as file:
            file.write(b"half a chunk")
        texts = asyncio.run(make().read("s"))
        landed = len(texts) - len(expected)
        assert landed - acknowledged.value in (0, 1)
        expected += [f"{life}-{n}" for n in range(landed)]
        assert texts == expected
    asyncio.run(make().add("s", "last"))
    assert asyncio.run(make().read("s")) == [*expected, "last"]
    assert tapehead.verify(only_tape(tmp_path)).status == "intact"


def test_two_busy_processes_take_turns(make, start, monkeypatch):
    monkeypatch.setattr(writers, "HELD_SECONDS", 0.03)
    counts = FORK.Array("i", 2, lock=False)

    async def write(me):
        driver = make()
        while min(counts) < 60:  # so neither stops unless the other has had its turn
            await driver.add("s", f"{me}-{counts[me]}")
            counts[me] += 1

    for child in [start(lambda me=me: write(me)) for me in range(2)]:
        finish(child)
    texts = asyncio.run(make().read("s"))
    for me in range(2):
        assert [t for t in texts if t.startswith(f"{me}-")] == [f"{me}-{n}" for n in range(counts[me])]


def test_an_idle_writer_lets_go_and_then_sees_what_the_other_did(make, start):
    driver = make()
    asyncio.run(driver.add("s", "a"))
    finish(start(lambda: make().add("s", "b")))
    asyncio.run(driver.add("s", "c"))
    assert asyncio.run(driver.read("s")) == ["a", "b", "c"]
    finish(start(lambda: make().delete("s")))
    asyncio.run(driver.add("s", "d"))
    assert asyncio.run(driver.read("s")) == ["d"]


def test_1000_sessions_under_256_open_files(make, start, tmp_path):
    async def crowd():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        driver, names = make(), [f"s{n}" for n in range(1000)]
        await asyncio.gather(*(driver.add(name, name) for name in names))
        await asyncio.gather(*(driver.add(name, "again") for name in names[:100]))
        found = await asyncio.gather(*map(driver.read, names))
        assert found == [[name, "again"] if n < 100 else [name] for n, name in enumerate(names)]

    finish(start(crowd))
    assert len(tapehead.Store(tmp_path / "store").keys()) == 1000


def test_waiting_for_a_lock_stops_neither_the_loop_nor_reads_nor_other_sessions(make, tmp_path, restart):
    async def run():
        driver = make()
        await driver.add("s", "a")
        with tapehead.open(only_tape(tmp_path), "a", lock_timeout=30):
            waiting = asyncio.gather(*(driver.add("s", "b") for _ in range(50)))
            await asyncio.sleep(0.02)
            await driver.add("other", "x")
            assert await driver.read("s") == ["a"]
            assert not waiting.done()
        await waiting
        assert await driver.read("s") == ["a"] + 50 * ["b"]

    asyncio.run(run())


def test_a_lock_that_is_never_let_go_is_an_error(make, tmp_path):
    asyncio.run(make().add("s", "a"))
    with tapehead.open(only_tape(tmp_path), "a", lock_timeout=30), pytest.raises(tapehead.TapeLockedError):
        asyncio.run(make(lock_timeout=0).add("s", "b"))
    asyncio.run(make().add("s", "c"))
    assert asyncio.run(make().read("s")) == ["a", "c"]


def test_writes_land_in_the_order_of_the_calls(make):
    async def run():
        driver = make()
        await asyncio.gather(*(driver.add("s", str(n)) for n in range(100)))
        return await driver.read("s")

    assert asyncio.run(run()) == [str(n) for n in range(100)]


def test_a_full_disk_fails_one_call_and_the_next_recovers(make, start):
    big = random.Random(0).randbytes(50_000).hex()

    async def run():
        driver = make()
        await driver.add("s", "a")
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        with pytest.raises(tapehead.WriterFailedError):
            await driver.add("s", big)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        await driver.add("s", big)

    finish(start(run))
    assert asyncio.run(make().read("s")) == ["a", big]


def test_a_folder_removed_under_an_open_writer_is_made_again(make, tmp_path):
    driver = make()
    asyncio.run(driver.add("s", "a"))
    shutil.rmtree(tmp_path / "store")
    asyncio.run(driver.add("s", "b"))
    assert asyncio.run(driver.read("s")) == ["b"]


def test_any_string_names_a_session_and_deleting_removes_its_file(make, tmp_path):
    names = ["", "\0", "../x", "a/b", "A", "a", "é" * 1000]
    driver = make()
    for name in names:
        asyncio.run(driver.add(name, repr(name)))
    assert [asyncio.run(driver.read(name)) for name in names] == [[repr(name)] for name in names]
    for name in names:
        asyncio.run(driver.delete(name))
    assert list(tmp_path.rglob("*")) == [tmp_path / "store"]


def test_reading_and_deleting_create_nothing(make, tmp_path):
    assert asyncio.run(make().read("s")) == []
    asyncio.run(make().delete("s"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("durability", "vouched"), [("flush", False), ("sync", True)])
def test_sync_durability_syncs_each_write(make, tmp_path, monkeypatch, durability, vouched):
    monkeypatch.setattr(writers, "IDLE_SECONDS", 2)
    asyncio.run(make(durability=durability).add("s", "a"))
    with writers.writers.slot(str(only_tape(tmp_path).resolve())) as slot:
        assert (slot.writer.synced == len(slot.writer)) == vouched


def test_states_are_bounded(make, monkeypatch):
    monkeypatch.setattr(states, "WEIGHT_MAX", 50_000)
    driver = make()
    for text, name in itertools.product("ab", "vwxyz"):
        asyncio.run(driver.add(name, text))
    assert len(states.states._cached) <= 3
    assert [asyncio.run(driver.read(name)) for name in "vwxyz"] == 5 * [["a", "b"]]


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("claude_agent", "claude_agent_sdk", "claude-agent"),
        ("langgraph", "langgraph", "langgraph"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_framework_names_its_extra(module, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import tapehead.adapters.{module}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in done.stderr
