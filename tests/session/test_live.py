"""The live stream."""

import asyncio
import threading
from itertools import islice

import pytest

from tapehead.session import Session, live, polling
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


def test_a_listener_that_joins_in_a_response_can_have_all_of_it(s, monkeypatch):
    monkeypatch.setattr(live, "DELTAS_MAX", 2)
    with pytest.raises(ConnectionError), s.streaming() as out:
        out.delta("lost")
        raise ConnectionError
    asked = s.add(user("go"))
    with s.streaming() as out:
        for chunk in "abc":
            out.delta(chunk)
        listeners = [s.listen(partial=True), s.listen(asked, partial=True), s.listen()]
        out.delta("d")
        out.commit(user("!"))
        listeners.append(s.listen(partial=True))
    s.close()
    assert ["".join(map(text, events)) for events in listeners] == ["abcd!", "goabcd!", "d!", ""]


def test_the_snapshots_of_anthropic_s_events_are_not_kept(s):
    event = pytest.importorskip("anthropic.lib.streaming").TextEvent(type="text", text="b", snapshot="ab")
    with s.streaming() as out:
        out.delta(event)
        with s.listen(partial=True) as events:
            kept = next(events).data
    assert (kept.text, kept.snapshot, event.snapshot) == ("b", None, "ab")


@pytest.mark.parametrize("readonly", [False, True])
def test_an_idle_listener_reads_nothing_yet_hears_a_frame_that_nobody_announces(s, path, monkeypatch, readonly):
    async def listen(events):
        heard = asyncio.ensure_future(anext(events))
        await asyncio.sleep(6 * polling.POLL_SECONDS)
        idle = len(reads)
        s.tape.append(b"mine")
        s.tape.flush()
        return idle, (await asyncio.wait_for(heard, 10)).data

    reads, read = [], live.Listener._read
    monkeypatch.setattr(live.Listener, "_read", lambda listener: reads.append(1) or read(listener))
    with Session(path, readonly=True) as reader, (reader if readonly else s).listen() as events:
        idle, data = asyncio.run(listen(events))
    assert idle <= 2 and data == b"mine"
