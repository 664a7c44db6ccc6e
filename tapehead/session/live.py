"""The live stream. Deltas pass through memory; frames reach each listener from the tape."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

import tapehead
from tapehead import Bookmark, Reader, TapeError, Writer
from tapehead.engine import OnDamage, disk, is_url
from tapehead.format import jsontext
from tapehead.messages import Json
from tapehead.session import polling, threads
from tapehead.session.errors import SessionError
from tapehead.session.loading import move_bookmark

DELTAS_MAX = 10_000  # held for each listener; one that is further behind loses the oldest
_URL_POLL_SECONDS = 1.0
_IDLE_SECONDS = 30.0  # a listener that nothing has woken looks for itself
_FRAMES_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class LiveEvent:
    """A delta, whose `data` is the chunk, or a frame, with a Frame's fields."""

    is_delta: bool
    data: Any
    seq: int | None = None
    time: float | None = None
    kind: str | None = None

    def json(self) -> Any:
        return self.data if self.is_delta else jsontext.loads(self.data)


class Audience:
    """A session's listeners. Nothing that the writer calls here waits for one of them."""

    def __init__(self, tape: Reader, on_damage: OnDamage | None) -> None:
        self.tape = tape
        self.on_damage = on_damage
        self.listeners: tuple[Listener, ...] = ()
        self.streams: list[Stream] = []  # the responses in progress
        self.final: int | None = None  # the count of frames when the session closed
        self._stamp: object = None  # changes when the tape does
        self._lock = threading.Lock()

    def join(self, start: int, partial: bool) -> "Listener":
        listener = Listener(self, start)
        with self._lock:
            if partial:
                listener._missed.extend(delta for stream in self.streams[:] for delta in stream._deltas)
            self.listeners += (listener,)
            polling.add(self)
        return listener

    def leave(self, listener: "Listener") -> None:
        with self._lock:
            self.listeners = tuple(each for each in self.listeners if each is not listener)
            if not self.listeners:
                polling.remove(self)

    def delta(self, chunk: Any, stream: "Stream") -> None:
        count, kept = len(self.tape), _to_keep(chunk)
        with self._lock:  # so that a listener who joins now gets it once
            stream._deltas.append((count, kept))
            listeners = self.listeners
        for listener in listeners:
            listener._deltas.append((count, chunk))
            listener._wake()

    def poll(self) -> None:
        """Wake the listeners if the tape has changed since the last look."""
        stamp: object
        if isinstance(self.tape, Writer):
            stamp = len(self.tape)
        elif is_url(self.tape.path):
            stamp = time.monotonic() // _URL_POLL_SECONDS
        else:
            try:
                stamp = disk.stamp_of(self.tape.absolute_path)
            except OSError:
                stamp = time.monotonic()  # let the listeners read, and find out
        if stamp != self._stamp:
            self._stamp = stamp
            self.wake()

    def note_request(self, count: int) -> None:
        """The context of `count` frames has been taken for a request.

        A program may do that inside `streaming`. So a response that has not begun is taken to answer this request.
        """
        for stream in self.streams[:]:
            if not stream._begun:
                stream._seen = count

    def wake(self) -> None:
        for listener in self.listeners:
            listener._behind = True
            listener._wake()

    def end(self) -> None:
        if self.final is None:
            self.flush()
            self.final = 0 if self.tape.closed else len(self.tape)
            self.wake()
            polling.remove(self)

    def flush(self) -> None:
        if isinstance(self.tape, Writer) and not self.tape.closed:
            with suppress(TapeError, ValueError):  # failed or just closed: the writer's own caller hears of it
                self.tape.flush()


def _to_keep(chunk: Any) -> Any:
    """Anthropic's client puts all the text so far into each event, and keeping those would take quadratic memory."""
    if hasattr(chunk, "model_copy") and "snapshot" in getattr(chunk, "__dict__", ()):
        return chunk.model_copy(update={"snapshot": None})
    return chunk


class Stream:
    """One response on its way in. `seq` is its frame, once it is committed."""

    def __init__(self, audience: Audience, add: Callable[..., int], seen: int | None) -> None:
        self.seq: int | None = None
        self._audience = audience
        self._add = add
        self._seen = len(audience.tape) if seen is None else seen  # the frames that its request was made from
        self._begun = seen is not None
        self._deltas: list[tuple[int, Any]] = []  # for a listener that comes late
        audience.streams.append(self)

    def delta(self, chunk: Any) -> None:
        """Pass any object to the listeners. It never reaches the tape."""
        self._begun = True
        self._audience.delta(chunk, self)

    def commit(self, message: Any, defer: Iterable[str] = (), error: bool = False, meta: Json | None = None) -> int:
        """Add the finished message, as Session.add does. In the context it comes before what it did not see."""
        self._deltas = []  # first, since a listener that starts after the frame must not get them
        self.seq = self._add(message, defer, error, meta, self._seen)
        self._seen, self._begun = self.seq + 1, False
        return self.seq


class Listener:
    """Iterate with `for` or `async for`, in one thread or task. It ends when it or its session is closed.

    Any thread may close it.
    """

    def __init__(self, audience: Audience, start: int) -> None:
        self._audience = audience
        # Asking a Writer for its bookmark could wait for a sync. It finds out by itself if its file changes.
        self._bookmark = None if isinstance(audience.tape, Writer) else audience.tape.bookmark()
        self._reader: Reader | None = None  # its own, so that the writer never waits for a read
        self._cursor = start  # the first frame that is not yet in _ready
        self._ready: deque[LiveEvent] = deque()
        self._deltas: deque[tuple[int, Any]] = deque(maxlen=DELTAS_MAX)  # each with the frames before it
        self._missed: deque[tuple[int, Any]] = deque()  # the deltas from before it joined
        self._behind = True  # the tape may have frames from `_cursor` on
        self._held: tuple[int, Any] | None = None
        self._signal = threading.Event()
        self._wake_task: Callable[[], object] | None = None
        self._reading = threading.Lock()
        self._closed = False
        if not threads.in_event_loop():  # there it is left to the first read, which has a thread
            self._open()

    def _open(self) -> tuple[Reader, Bookmark]:
        if self._reader is None or self._bookmark is None:
            tape = self._audience.tape
            reader = tapehead.open(tape.absolute_path)
            bookmark = self._bookmark or reader.bookmark()
            if reader.label.id != tape.label.id or not reader.holds(bookmark):
                reader.close()
                raise SessionError("another tape has taken its place.", tape.path, hint="Open the session again.")
            self._reader, self._bookmark = reader, bookmark
        return self._reader, self._bookmark

    def _wake(self) -> None:
        if not self._signal.is_set():
            self._signal.set()
            if (wake_task := self._wake_task) is not None:
                with suppress(RuntimeError):  # its event loop has ended
                    wake_task()

    def _next_delta(self) -> tuple[int, Any] | None:
        if self._held is None and (deltas := self._missed or self._deltas):
            self._held = deltas.popleft()
        return self._held

    def _take(self) -> LiveEvent | None:
        """The next event, if giving it needs no reading."""
        with self._reading:
            if self._ready:
                return self._ready.popleft()
            delta = self._next_delta()
            if delta is None or delta[0] > self._cursor:
                return None
            self._held = None
            return LiveEvent(True, delta[1])

    def _must_read(self) -> bool:
        """Asked when `_take` gave nothing. A delta that is still held then waits for frames that come before it."""
        return self._behind or self._held is not None

    def _read(self) -> bool:
        """Fetch the frames that come before the next delta. Returns whether there is more to take."""
        self._behind, final = False, self._audience.final
        self._audience.flush()
        try:
            return self._fetch(final)
        finally:
            if final is not None or self._bookmark is None or self._cursor < self._bookmark.frames:
                self._behind = True

    def _fetch(self, final: int | None) -> bool:
        with self._reading:
            if self._closed:
                return False
            reader, bookmark = self._open()
            if reader.refresh() != bookmark.frames:
                self._bookmark = bookmark = move_bookmark(reader, bookmark)
            stop = min(bookmark.frames, self._cursor + _FRAMES_AT_ONCE)
            if final is not None:
                stop = min(stop, final)
            # Looked at after the refresh, so that no frame overtakes a delta.
            if (delta := self._next_delta()) is not None:
                if delta[0] <= self._cursor:
                    return True
                stop = min(stop, delta[0])
            if stop <= self._cursor:
                self._closed = final is not None
                return False
            read = reader.replay(self._cursor, stop, on_damage=self._audience.on_damage)
            self._ready.extend([LiveEvent(False, f.data, f.seq, f.time, f.kind) for f in read])
            self._cursor = stop
            return True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> LiveEvent:
        while not self._closed:
            self._signal.clear()
            if (event := self._take()) is not None:
                return event
            if not (self._must_read() and self._read()) and not self._closed and not self._signal.wait(_IDLE_SECONDS):
                self._behind = True
        self.close()
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveEvent:
        import asyncio  # slow to import, so only async callers pay for it

        loop, woken, home = asyncio.get_running_loop(), asyncio.Event(), threading.get_ident()
        # The thread-safe way writes to a socket, and the loop would then queue for the GIL after each delta.
        self._wake_task = lambda: woken.set() if threading.get_ident() == home else loop.call_soon_threadsafe(woken.set)
        try:
            while not self._closed:
                woken.clear()
                self._signal.clear()
                if (event := self._take()) is not None:
                    return event
                if (self._must_read() and (await threads.in_thread(self._read)).unwrap()) or self._closed:
                    continue
                try:
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await woken.wait()
                except TimeoutError:
                    self._behind = True
        finally:
            self._wake_task = None
        await self._aclose()
        raise StopAsyncIteration

    def close(self) -> None:
        self._closed = True
        self._audience.leave(self)
        self._wake()
        with self._reading:
            if self._reader is not None:
                self._reader.close()

    async def _aclose(self) -> None:
        """Closing makes system calls, and waits for a read in progress."""
        if self in self._audience.listeners:
            await threads.finish(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is GeneratorExit:  # the coroutine is being destroyed, and may not wait
            self.close()
        else:
            await self._aclose()
