"""The live stream."""

import asyncio
import threading
from itertools import islice

import pytest

from tapehead.session import Session, live
from tests.session.speak import stored, user


@pytest.fixture(params=["flush", "buffered"])
def s(path, request):
    with Session(path, dialect="openai", durability=request.param) as session:
        yield session


def talk(s, turns):
    for turn in range(turns):
        with s.streaming() as out:
            out.delta(f"delta {turn}a")
            out.delta(f"delta {turn}b")
            out.commit(user(f"turn {turn}"))
    s.close()


def expected(turns):
    return [text for turn in range(turns) for text in (f"delta {turn}a", f"delta {turn}b", f"turn {turn}")]


def text(event):
    return event.data if event.is_delta else event.json()["message"]["content"]


def test_deltas_and_frames_come_in_order_and_no_delta_is_stored(s, path):
    with s.listen() as events:
        threading.Thread(target=talk, args=(s, 200)).start()
        assert [text(event) for event in events] == expected(200)
    assert b"delta" not in stored(path)


def test_async_for(s):
    async def listen():
        with s.listen() as events:
            talking = asyncio.create_task(asyncio.to_thread(talk, s, 50))
            heard = [text(event) async for event in events]
            await talking
            return heard

    assert asyncio.run(listen()) == expected(50)


def test_a_late_listener_gets_frames_from_the_tape(s):
    for n in range(600):
        s.add(user(str(n)))
    with s.listen(start=0) as events, s.listen(start=-1) as last:
        assert [event.seq for event in islice(events, 601)] == list(range(601))
        assert text(next(last)) == "599"


def test_a_listener_that_falls_behind_loses_only_deltas(s, monkeypatch):
    monkeypatch.setattr(live, "DELTAS_MAX", 4)
    with s.listen() as events:
        talk(s, 20)
        assert [text(event) for event in events] == [f"turn {turn}" for turn in range(18)] + expected(20)[-6:]


def test_a_read_only_session_hears_the_frames_of_a_writer(s, path):
    with Session(path, readonly=True) as reader, reader.listen() as events:
        threading.Thread(target=talk, args=(s, 3)).start()
        assert [text(event) for event in islice(events, 3)] == ["turn 0", "turn 1", "turn 2"]


def test_closing_a_listener_ends_its_wait(s):
    events = s.listen()
    threading.Timer(0.01, events.close).start()
    assert list(events) == []


@pytest.mark.parametrize("error", [ConnectionError("reset"), KeyboardInterrupt()], ids=repr)
def test_an_exception_is_recorded_without_the_deltas(s, path, error):
    with pytest.raises(type(error)), s.streaming() as out:
        out.delta("half an ans")
        raise error
    assert s.tape[-1].kind == "session.aborted"
    assert s.tape[-1].json()["error"] in ("ConnectionError: reset", "KeyboardInterrupt")
    assert s.context().messages == [] and b"half an" not in stored(path)
