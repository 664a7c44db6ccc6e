"""Reads a tape at an fsspec URL by ranges, in as few requests as a bounded cache allows."""

import errno
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from tapehead.engine import disk
from tapehead.engine.disk import os_error
from tapehead.errors import TapeError, TapeRewoundError
from tapehead.extras import MissingExtraError, require

T = TypeVar("T")

PAGE_SIZE = 64 * 1024
CACHED_PAGES_MAX = 512
# This many pages hold the last segment and its seal, which is usually all that opening a tape and reading its end need.
_TAIL_PAGES = 9
# A request reads ahead this many pages for each nearby page that is cached already, up to a limit.
_GROWTH = 8
_REACH_PAGES_MAX = 128
# A tape's first bytes hold its random id, and never change.
_IDENTITY_SIZE = 64

# Seconds before each further try of a request that failed for a passing reason.
_RETRY_PAUSES = (0.1, 0.3, 0.9, 2.7)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_ERRORS = {
    "ConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "FSTimeoutError",
    "HTTPClientError",
}

_UNREADABLE = "cannot be read"
_CODES: dict[type, int] = {
    FileNotFoundError: errno.ENOENT,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
}


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system that serves a URL, and the path within it."""
    if url.startswith(("s3://", "s3a://")):
        require("s3fs", "s3")
    fsspec = require("fsspec", "remote")
    try:
        system, path = fsspec.core.url_to_fs(url)
    except ImportError as error:
        raise MissingExtraError(f"{url}: {error}", name=error.name) from error
    except Exception as error:
        raise _as_os_error(error, url) from error
    return system, path


@contextmanager
def requesting(url: str, failure: str = _UNREADABLE) -> Iterator[None]:
    """Turn whatever a file system's client raises into an OSError that names the URL."""
    try:
        yield
    except Exception as error:
        if type(error) is TimeoutError:  # it comes from a signal handler, since fsspec raises a subclass
            raise
        raise _as_os_error(error, url, failure) from error


def retrying(url: str, request: Callable[[], T], failure: str = _UNREADABLE) -> T:
    """The answer to a request that is safe to repeat."""
    with requesting(url, failure):
        for pause in _RETRY_PAUSES:
            try:
                return request()
            except Exception as error:
                if not (_is_passing(error) or _is_passing(error.__cause__)):
                    raise
            time.sleep(pause)
        return request()


def _is_passing(error: BaseException | None) -> bool:
    # By name, since the clients that define these are optional.
    names = {kind.__name__ for kind in type(error).__mro__}
    status = status_of(error)
    # S3 answers 409 to one of two conditional puts that overlap, and asks for it to be repeated.
    is_race = status == 409 and "ClientError" in names
    return status in _PASSING_STATUSES or is_race or not names.isdisjoint(_PASSING_ERRORS)


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status in an error of aiohttp or of botocore."""
    response = getattr(error, "response", None)
    metadata = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
    found: int | None = metadata.get("HTTPStatusCode", getattr(error, "status", None))
    return found


def _as_os_error(error: BaseException, url: str, failure: str = _UNREADABLE) -> OSError:
    # Over HTTP, fsspec says "not found" for every failure, and keeps the real one as the cause.
    cause = error.__cause__
    if isinstance(error, FileNotFoundError) and cause and type(cause).__module__.startswith("aiohttp"):
        error = error if getattr(cause, "status", None) == 404 else cause
    if code := _CODES.get(type(error)):
        return os_error(code, url)
    return OSError(errno.EIO, f"{failure}: {str(error) or type(error).__name__}", url)


class RemoteFile:
    """A `Source` for a URL. Threads may share it, and take turns."""

    def __init__(self, url: str) -> None:
        self.path = url
        self._system, self._name = filesystem(url)
        self._lock = threading.RLock()
        self._pages: OrderedDict[int, bytes] = OrderedDict()
        self._info: dict[str, Any] = {}
        self._size = 0
        self._identity = b""
        self._closed = False
        # Just after `_look`, one call of size() may use its answer, which saves a request.
        self._just_looked = False
        self._look()

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._closed:
                raise disk.closed_error(self.path)
            end = min(offset + size, self._size)
            if end <= offset:
                return b""
            if size > CACHED_PAGES_MAX * PAGE_SIZE // 2:
                return self._request(offset, end)
            wanted = range(offset // PAGE_SIZE, (end - 1) // PAGE_SIZE + 1)
            self._load(wanted)
            parts = []
            for number in wanted:
                page, base = self._pages.get(number, b""), number * PAGE_SIZE
                parts.append(memoryview(page)[max(offset - base, 0) : end - base])
                if len(page) < PAGE_SIZE:
                    break
            return b"".join(parts)

    def size(self) -> int:
        with self._lock:
            if not self._just_looked and not self.is_named():
                raise TapeRewoundError(
                    "the file was removed or replaced while it was being read", self.path, hint="Open it again."
                )
            self._just_looked = False
            return self._size

    def stamp(self) -> object:
        """What the server last said of the file. `is_named` asks it again."""
        return self._info

    def is_named(self) -> bool:
        with self._lock:
            identity = self._identity
            try:
                changed = self._look()
            except FileNotFoundError:
                return False
            self._just_looked = not changed or self.read(0, len(identity)) == identity
            if not self._just_looked:
                self._info = {}  # so that the next look sees a change too
            return self._just_looked

    def is_locked(self) -> bool:
        return False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._pages.clear()

    def _look(self) -> bool:
        """Ask for the file's size, and say whether the file has changed."""
        self._just_looked = False
        self._system.invalidate_cache(self._name)  # an old listing would hide the newest frames
        info = retrying(self.path, partial(self._system.info, self._name))
        if info["type"] == "directory":
            raise os_error(errno.EISDIR, self.path)
        if info.get("size") is None:
            raise TapeError("the server does not give the file's size", self.path, hint="Download the tape first.")
        changed: bool = info != self._info
        self._info, self._size = dict(info), info["size"]
        if changed:
            self._pages.clear()
        self._just_looked = True
        return changed

    def _load(self, wanted: range) -> None:
        """Have the wanted pages in the cache, by one request at most."""
        pages = self._pages
        if missing := [number for number in wanted if number not in pages]:
            first, stop = self._widen(missing[0], missing[-1] + 1)
            data = self._request(first * PAGE_SIZE, min(stop * PAGE_SIZE, self._size))
            for start in range(0, len(data), PAGE_SIZE):
                pages[first + start // PAGE_SIZE] = data[start : start + PAGE_SIZE]
            if first == 0 and not self._identity:
                self._identity = data[:_IDENTITY_SIZE]
        for number in wanted:
            if number in pages:
                pages.move_to_end(number)
        while len(pages) > CACHED_PAGES_MAX:
            pages.popitem(last=False)

    def _widen(self, first: int, stop: int) -> tuple[int, int]:
        """Reach further the more has been read nearby, so that a lone small read stays small."""
        pages, count = self._pages, -(-self._size // PAGE_SIZE)
        if count <= 2 * _TAIL_PAGES:
            return 0, count
        nearby = sum(first - _REACH_PAGES_MAX <= number < stop + _REACH_PAGES_MAX for number in pages)
        reach = min(nearby * _GROWTH, _REACH_PAGES_MAX)
        low, high = max(0, first - reach), min(count, stop + reach)
        if stop == count:
            low = min(low, count - _TAIL_PAGES)
        while first > low and first - 1 not in pages:
            first -= 1
        while stop < high and stop not in pages:
            stop += 1
        return first, stop

    def _request(self, start: int, end: int) -> bytes:
        data: bytes = retrying(self.path, partial(self._system.cat_file, self._name, start=start, end=end))
        if len(data) > end - start:
            raise TapeError("the server does not serve byte ranges", self.path, hint="Download the tape first.")
        return data
