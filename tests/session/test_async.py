"""A Session inside an event loop, and in a Store."""

import asyncio
import gc
import os
import threading
from typing import get_args

import pytest

import tapehead
from tapehead import Store, TapeLockedError
from tapehead.messages import DIALECTS
from tapehead.session import DialectName, Session, SessionError, arun
from tests.session.speak import user
from tests.session.test_loop import asks_once

WAIT = 20


def test_two_requests_for_one_session_take_turns(path):
    async def request(text):
        async with Session.aopen(path, "openai", lock_timeout=WAIT) as s:
            await s.aadd(user(text))
            await asyncio.sleep(0.1)
            await s.aadd(user(text))

    async def main():
        await asyncio.gather(request("a"), request("b"))

    asyncio.run(main())
    with Session(path) as s:
        assert "".join(message["content"] for message in s.context().messages) in ("aabb", "bbaa")


@pytest.mark.skipif(not hasattr(os, "fdatasync"), reason="it stands in for fdatasync")
@pytest.mark.parametrize("options", [{"durability": "sync"}, {"sync_interval": 0}])
def test_the_event_loop_runs_and_can_listen_during_every_sync(path, monkeypatch, options):
    async def main():
        def slow_sync(file):
            asyncio.run_coroutine_threadsafe(meanwhile(), events).result(5)
            return sync(file)

        async def meanwhile():
            synced.append(True)
            if s is not None and not s.tape.closed:
                s.listen().close()

        events, sync, s = asyncio.get_running_loop(), os.fdatasync, None
        monkeypatch.setattr(os, "fdatasync", slow_sync)
        s = await Session.aopen(path, "openai", **options)
        await s.aadd(user("go"))
        await arun(s, asks_once("a"), {"work": lambda n: "ok"})
        closing, s = s, None
        await closing.aclose()

    synced = []
    asyncio.run(main())
    assert len(synced) >= 4


def test_the_wait_for_a_lock_ends_at_its_timeout_or_when_cancelled(path):
    async def main():
        with pytest.raises(TapeLockedError):
            await Session.aopen(path, lock_timeout=0.1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(Session.aopen(path, lock_timeout=3600), 0.1)
        with pytest.raises(ValueError, match="lock_timeout"):
            await Session.aopen(path, lock_timeout=-1)

    with Session(path, "openai"):
        asyncio.run(main())


def test_waiting_for_a_lock_leaves_no_errors_for_the_garbage_collector(path):
    def errors():
        return sum(type(each) is TapeLockedError for each in gc.get_objects())

    with Session(path, "openai"):
        gc.disable()
        try:
            before = errors()
            with pytest.raises(TapeLockedError):
                asyncio.run(Session.aopen(path, lock_timeout=0.1).__aenter__())
            assert errors() - before <= 1
        finally:
            gc.enable()


def test_a_listener_opens_no_file_in_the_event_loop(path, monkeypatch):
    def spy(*args):
        openers.append(threading.current_thread())
        return real_open(*args)

    async def main():
        async with Session.aopen(path, "openai") as s:
            monkeypatch.setattr(tapehead, "open", spy)
            listener = s.listen()
            await s.aadd(user("go"))
        return [event.json()["message"] async for event in listener]

    openers, real_open = [], tapehead.open
    assert asyncio.run(main()) == [user("go")]
    assert openers and threading.current_thread() not in openers


def test_an_opening_that_is_cancelled_leaves_the_tape_unlocked(path):
    opened, cancelled = [], threading.Event()

    class Slow(Session):
        def __init__(self, *args):
            super().__init__(*args)
            opened.append(self)
            cancelled.wait(WAIT)

    async def main():
        task = asyncio.ensure_future(Slow.aopen(path, "openai"))
        await asyncio.sleep(0)
        task.cancel()
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert opened[0].tape.closed


@pytest.mark.parametrize("key", ["user/42", "я" * 46])
def test_a_session_in_a_store_is_listed_by_its_key(tmp_path, key):
    async def read():
        async with Session.ain_store(store, key, readonly=True) as s:
            return s.context().messages, s.tape.label.meta["team"]

    store = Store(tmp_path / "not" / "yet")
    with pytest.raises(SessionError, match="needs dialect"):
        Session.in_store(store, key)
    with Session.in_store(store, key, "openai", meta={"team": "a"}) as s:
        s.add(user("go"))
    assert store.keys() == [key]
    assert asyncio.run(read()) == ([user("go")], "a")


def test_the_type_names_every_dialect():
    assert set(get_args(DialectName)) == set(DIALECTS)
