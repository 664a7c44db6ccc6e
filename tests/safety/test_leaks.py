"""Every entry point of tapehead._native gives back the references and memory that it takes, when it fails too."""

import contextlib
import errno
import gc
import pickle
import sys
import tracemalloc
import weakref
from datetime import UTC, datetime

import jiter
import pytest

import tapehead
from tapehead import _native
from tapehead._native import Appender, Frame, Frames, bind_json, check_json, join_columns, unshare_json
from tapehead._scan import ffi
from tapehead.engine.selection import Selection
from tapehead.format import codec, jsontext
from tests.safety import forge

ROUNDS = 200
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

# Made at run time, since constants may be immortal and so hide a count.
DATA, KIND, TIME = bytes(bytearray(b'{"a":1}')), "".join(["no", "te"]), float("1.5")
LONG, BUFFER, OTHER = bytes(20_000), bytearray(b"buffer"), object()
SHARED, ENDLESS = {KIND: [DATA, {KIND: TIME}]}, [KIND]
ENDLESS.append(ENDLESS)
MOMENT, CAUSE = datetime(2020, 1, 1, tzinfo=UTC), bytes(bytearray(b"cause"))
TOO_LARGE = bytes(2**28 + 1)  # its pages are never touched
RAW = b"".join(forge.frame(DATA, b"kind %d" % (i % 11)) for i in range(30))  # more kinds than are cached
KINDS = (bytes(bytearray(b"kind 1")),)
FRAME = Frame(1, TIME, KIND, DATA)


def runs(**changes):
    return ffi.buffer(ffi.new("th_run[]", [{"raw": len(RAW), "count": 30, "entry": 1, **changes}]))


RUNS = runs()


def frames(runs=RUNS, sources=(RAW,), payloads=False, **selection):
    return Frames(runs, sources, Selection(**selection), payloads)


class Null(Appender):
    """An appender over callables that keep nothing, and fail as told."""

    _seconds = staticmethod(datetime.timestamp)

    def _too_large(self, what, size):
        return tapehead.FrameTooLargeError(what)

    def _refusal(self, cause):
        return tapehead.WriterFailedError(str(cause))


def nothing():
    pass


class Sink:
    """A file that keeps only its size."""

    size = 0

    def write(self, data):
        self.size += len(data)
        return len(data)

    def write_some(self, data):
        return self.write(data[:9000])

    def check(self, *_):
        return self.size


def started(**changes):
    appender, sink = Null(), Sink()
    callables = {
        "write": sink.write,
        "sync": nothing,
        "check": sink.check,
        "size": int,
        "start_writeback": nothing,
        "start_window": None,
    }
    options = {"flush_mode": codec.FLUSH_MODE, "durability": 2, "segment_size": 200, "sync_interval": -1}
    place = {"salt": 0, "end": (0, 0), "epoch": 0, "closed": False, "ordinal": 0, "seal": (0, 0), "links": ()}
    watch = {"last_header": (0, bytes(40)), "check_interval": 2**62}
    appender._start(**callables | options | place | watch | changes)
    return appender


def raising(sort):
    def call(*_):
        raise sort(errno.EIO, CAUSE)

    return call


class Stream:
    def __init__(self, compress=bytes, flush=lambda _: DATA):
        self.compress, self.flush = compress, flush


def then_raise(sort):
    yield DATA
    raise sort(CAUSE)


def each_of(appender, *calls):
    for call in calls:
        with contextlib.suppress(KeyboardInterrupt):
            call(appender)


def append(appender):
    appender.append(DATA, kind=KIND)


def reenter(call):
    appender = started()
    appender.extend(call(appender) or DATA for _ in range(2))


def referring(find):
    appender = started(start_window=ZSTD)
    appender._start_references(find, 1)
    return appender


ZSTD, ZSTD_METHODS = codec.window_starter(1, 200), codec.one_shot_compressor(1, 200).compressobj
WATCHED = [DATA, KIND, TIME, LONG, BUFFER, OTHER, MOMENT, CAUSE, TOO_LARGE, RAW, KINDS, KINDS[0], FRAME, RUNS]
WATCHED += [SHARED, SHARED[KIND], ENDLESS]
WATCHED += [ZSTD, nothing, Frame, Frames, Appender, Null, Stream, jsontext.loads]
# Later they are immortal: a module built on 3.11 still adds to their counts, and nothing takes away.
COUNTED_BEFORE_3_12 = [None, True, False, NotImplemented] if sys.version_info < (3, 12) else []
FAILED = tapehead.WriterFailedError

# For each entry point: calls that succeed, and (error, call) pairs.
CALLS = {
    "bind_json": [lambda: bind_json(jiter.from_json, jsontext.loads), (TypeError, lambda: bind_json(OTHER))],
    "untracked": [lambda: _native.untracked(ffi.gc(ffi.NULL, id))],
    "check_json": [
        lambda: check_json({KIND: [TIME, (KIND, None)]}),
        (TypeError, lambda: check_json([OTHER])),
        (TypeError, lambda: check_json({DATA: 1})),
        (ValueError, lambda: check_json([float("nan")])),
    ],
    "unshare_json": [
        lambda: (unshare_json([SHARED, {KIND: SHARED}, [[TIME]]]), unshare_json(OTHER)),
        (RecursionError, lambda: unshare_json([{KIND: ENDLESS}])),
    ],
    "Frame": [
        lambda: (FRAME.seq, FRAME.time, FRAME.kind, FRAME.data, repr(FRAME), hash(FRAME)),
        lambda: (pickle.loads(pickle.dumps(FRAME)) == FRAME, FRAME != FRAME, FRAME == OTHER),
        lambda: repr(Frame(1, TIME, KIND, LONG)),
        (ValueError, lambda: Frame(-1, TIME, KIND, DATA)),
        (ValueError, lambda: Frame(1, 10**400, KIND, DATA)),
        (TypeError, lambda: Frame(1, OTHER, KIND, DATA)),
        (TypeError, lambda: Frame(1, TIME, KIND, BUFFER)),
    ],
    "json": [
        FRAME.json,
        Frame(0, 0, KIND, b"\xef\xbb\xbf[1]").json,
        (ValueError, Frame(0, 0, KIND, CAUSE).json),
        (ValueError, Frame(0, 0, KIND, b'{"key":["text",1e999]}').json),
    ],
    "Frames": [
        lambda: list(frames()),
        lambda: next(frames()),
        lambda: list(frames(payloads=True, kinds=KINDS)),
        (TypeError, lambda: frames(runs=OTHER)),
        (TypeError, lambda: frames(sources=(RAW, BUFFER, OTHER))),
        (TypeError, lambda: frames(kinds=(DATA, KIND))),
        (TypeError, lambda: Frames(RUNS, (RAW,), OTHER, False)),
        (ValueError, lambda: frames(memoryview(LONG)[1:])),
        (ValueError, lambda: list(frames(runs(count=31)))),
        (ValueError, lambda: list(frames(runs(source=1)))),
        (ValueError, lambda: list(frames(runs(position=2**32 - 1)))),
        (UnicodeDecodeError, lambda: list(frames(sources=(RAW.replace(b"d 9", b"d \xff"),)))),
    ],
    "join_columns": [
        lambda: join_columns(frames(kinds=KINDS), frames()),
        (ValueError, lambda: join_columns(frames(), frames(runs(count=31)))),
        (TypeError, lambda: join_columns(frames(), OTHER)),
    ],
    "Appender": [Null, (FAILED, lambda: append(Null()))],
    "_start": [
        lambda: started(start_window=ZSTD, ordinal=2, links=((1, 1),)),
        (RuntimeError, lambda: started()._start()),
        (TypeError, lambda: started(ordinal=2, links=(OTHER,))),
        (ValueError, lambda: started(links=((1, 1),) * 64)),
    ],
    "_start_references": [
        lambda: each_of(referring(lambda *_: None), append, append),
        lambda: each_of(referring(lambda *_: DATA), append, append),
        (TypeError, lambda: append(referring(lambda *_: OTHER))),
        (KeyboardInterrupt, lambda: append(referring(raising(KeyboardInterrupt)))),
        (RuntimeError, lambda: referring(nothing)._start_references(nothing, 1)),
        (TypeError, lambda: started()._start_references(nothing, OTHER)),
    ],
    "append": [
        lambda: started().append(DATA, kind=KIND, time=TIME),
        lambda: started().append(BUFFER, time=MOMENT),
        lambda: started(write=(sink := Sink()).write_some, check=sink.check).append(LONG),
        lambda: each_of(started(start_window=ZSTD), append, lambda a: a.append(LONG), append),
        lambda: each_of(started(start_window=ZSTD_METHODS), append, lambda a: a.append(LONG), append),
        lambda: each_of(started(durability=0, sync_interval=0), append, append),
        (TypeError, lambda: started().append(KIND)),
        (TypeError, lambda: started().append(DATA, kind=DATA)),
        (TypeError, lambda: started().append(DATA, time=OTHER)),
        (TypeError, lambda: started().append(DATA, other=OTHER)),
        (TypeError, lambda: started().append(DATA, KIND)),
        (ValueError, lambda: started().append(DATA, kind="tape.mine")),
        (ValueError, lambda: started().append(DATA, kind=KIND * 64)),
        (ValueError, lambda: started().append(DATA, kind="\ud800")),
        (ValueError, lambda: started().append(BUFFER, time=1e30)),
        (tapehead.FrameTooLargeError, lambda: started().append(TOO_LARGE)),
        (tapehead.FrameTooLargeError, lambda: started().append(memoryview(TOO_LARGE))),
        (FAILED, lambda: started(write=raising(OSError)).append(LONG)),
        (FAILED, lambda: append(started(write=lambda _: OTHER))),
        (FAILED, lambda: append(started(sync=raising(OSError)))),
        (FAILED, lambda: append(started(check=raising(OSError)))),
        (FAILED, lambda: each_of(started(write=raising(KeyboardInterrupt), size=nothing), append, append)),
        lambda: each_of(started(write=raising(KeyboardInterrupt)), append, append),
        lambda: each_of(started(sync=raising(KeyboardInterrupt)), append, append),
        (MemoryError, lambda: append(started(start_window=raising(MemoryError)))),
        (TypeError, lambda: append(started(start_window=(OTHER,)))),
        (AttributeError, lambda: append(started(start_window=lambda: OTHER))),
        (MemoryError, lambda: append(started(start_window=lambda: Stream(compress=raising(MemoryError))))),
        (MemoryError, lambda: append(started(start_window=lambda: Stream(flush=raising(MemoryError))))),
        (TypeError, lambda: append(started(start_window=lambda: Stream(compress=lambda _: OTHER)))),
    ],
    "extend": [
        lambda: started().extend([DATA, BUFFER, LONG], kind=KIND, time=MOMENT),
        (TypeError, lambda: started().extend(OTHER)),
        (TypeError, lambda: started().extend([DATA, OTHER])),
        (KeyError, lambda: started().extend(then_raise(KeyError))),
        (FAILED, lambda: started(write=raising(OSError)).extend(then_raise(KeyError))),
        (FAILED, lambda: started(write=raising(OSError)).extend([LONG, DATA])),
        (FAILED, lambda: Null().extend([DATA])),
        (RuntimeError, lambda: reenter(append)),
        (FAILED, lambda: reenter(lambda appender: appender._abandon(False))),
    ],
    "_checked": [
        lambda: Null()._checked(BUFFER, KIND, MOMENT),
        (TypeError, lambda: Null()._checked(OTHER, KIND, TIME)),
    ],
    "_append_batch": [
        lambda: started()._append_batch(((DATA, KIND, TIME), (BUFFER, KIND, None))),
        (TypeError, lambda: started()._append_batch(((DATA, KIND, TIME), (OTHER, KIND, TIME)))),
        (tapehead.FrameTooLargeError, lambda: started()._append_batch(((DATA, KIND, 0), (TOO_LARGE, KIND, 0)))),
        (FAILED, lambda: Null()._append_batch(((DATA, KIND, TIME),))),
    ],
    "_append_reserved": [
        lambda: started()._append_reserved(DATA, "tape.lost", TIME),
        (FAILED, lambda: Null()._append_reserved(DATA, KIND, TIME)),
    ],
    "_append_repair": [
        lambda: started()._append_repair((DATA, KIND, TIME), 0),
        (TypeError, lambda: started()._append_repair((OTHER, KIND, TIME), 0)),
        (FAILED, lambda: started(write=raising(OSError))._append_repair((DATA, KIND, TIME), 0)),
    ],
    "_start_parity": [
        lambda: each_of(started(), lambda a: a._start_parity(b"", [], 50, 50), append, append, Appender._finish),
        lambda: each_of(started(), lambda a: a._start_parity(DATA, [(0, len(DATA))], 500, 50), append),
        (TypeError, lambda: started()._start_parity(DATA, [OTHER], 50, 50)),
        (ValueError, lambda: started()._start_parity(DATA, [(0, 0)] * 64, 50, 50)),
    ],
    "_note_extent": [lambda: started()._note_extent(100), (TypeError, lambda: started()._note_extent(OTHER))],
    "_note": [
        lambda: (started()._note(frames()), started()._note(None)),
        (TypeError, lambda: started()._note(OTHER)),
        (ValueError, lambda: started()._note(frames(runs(count=31)))),
    ],
    "_abandon": [lambda: each_of(started(start_window=ZSTD), append, lambda a: a._abandon(True))],
}
for name in ("flush", "sync", "_flush_to_end", "_finish"):
    finish = getattr(Null, name)
    CALLS[name] = [
        lambda finish=finish: each_of(started(durability=0), append, finish, finish),
        (FAILED, lambda finish=finish: each_of(started(durability=0, write=raising(OSError)), append, finish)),
    ]


def leaks(call):
    """What `call` keeps each time: an index into the watched objects, or "memory"."""
    watched = WATCHED + COUNTED_BEFORE_3_12

    def measure(rounds):
        for _ in range(rounds):
            call()
        clear_caches()  # they hold the names that C looks up
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(item) for item in watched]

    gc.freeze()  # or each collection would walk all that the test session holds
    tracemalloc.start()
    try:
        (size, counts), (new_size, new_counts) = measure(20), measure(ROUNDS)
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    found = [i for i, (old, new) in enumerate(zip(counts, new_counts, strict=True)) if abs(new - old) > ROUNDS / 2]
    # No object is smaller than 16 bytes.
    return found + ["memory"] * (new_size - size >= 14 * ROUNDS)


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=f"{name}-{i}") for name in CALLS for i, case in enumerate(CALLS[name])]
)
def test_nothing_is_kept(case):
    error, call = case if isinstance(case, tuple) else ((), case)
    with pytest.raises(error) if error else contextlib.nullcontext():
        call()

    def quietly():
        with contextlib.suppress(error):
            call()

    assert leaks(quietly) == []


def test_every_entry_point_has_calls():
    members = (item for owner in (_native, Frame, Frames, Appender) for item in vars(owner).items())
    assert {name for name, value in members if callable(value) and not name.startswith("__")} == set(CALLS)


def test_a_leak_would_be_seen():
    kept = [None] * 2 * ROUNDS
    places = iter(list(range(len(kept))) * 2)
    assert 0 in leaks(lambda: kept.__setitem__(next(places), DATA))
    assert "memory" in leaks(lambda: kept.__setitem__(next(places), object()))


def test_an_appender_in_a_cycle_is_collected():
    def write(data):
        raise OSError(errno.EIO, "its traceback refers to the appender")

    write.appender = started(write=write)
    with pytest.raises(FAILED):
        append(write.appender)
    reference = weakref.ref(write.appender)
    del write
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_whole_tapes_leave_nothing(compression, tmp_path):
    path = tmp_path / "a.tape"
    with tapehead.open(path, "x", compression=compression, segment_size=200) as writer:
        writer.extend([DATA] * 50)

    def read():
        with tapehead.open(path) as tape:
            assert len(list(tape)) == 50 and tape[7].data == DATA

    assert leaks(read) == []
