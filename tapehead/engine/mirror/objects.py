"""The stores that can hold a mirror: a folder, S3, and any other of fsspec's file systems."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol, TypeVar

from tapehead.engine import claim, disk, remote
from tapehead.engine.urls import is_url
from tapehead.errors import TapeError

T = TypeVar("T")

_PROBE = ".tapehead-mirror"
_READINGS_MAX = 1000
_S3_DELETES_MAX = 1000
# The client's own read timeout does not end every request whose answer never comes.
_S3_REQUEST_SECONDS_MAX = 300.0
_proven: set[str] = set()


class Objects(Protocol):
    """Keys are relative to `root`. Each call has been retried before it raises."""

    root: str

    def create(self, key: str, data: bytes) -> bool:
        """Store the object for good, or return False if the name is taken."""

    def create_each(self, objects: Iterable[tuple[str, bytes]]) -> None:
        """`create` for many objects in one folder. Each name includes a checksum, so one that is taken is no error."""

    def read(self, key: str, size: int | None = None) -> bytes:
        """The object, or its first `size` bytes."""

    def names(self, folder: str) -> list[str]:
        """The objects directly in a folder."""

    def keys(self) -> list[str]:
        """Every object."""

    def delete(self, keys: list[str]) -> None: ...

    def require_atomic(self) -> None:
        """Raise unless `create` can serve as a lock."""


def open_objects(mirror: disk.StrPath) -> Objects:
    root = os.fsdecode(mirror)
    if not root:
        raise ValueError("a mirror must be a folder or a URL, not an empty string")
    if not is_url(root) or root.startswith("file://"):
        return Folder(disk.absolute(root.removeprefix("file://")))
    return (S3 if root.startswith(("s3://", "s3a://")) else Remote)(root.rstrip("/"))


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/") or "/"

    def create(self, key: str, data: bytes) -> bool:
        with contextlib.ExitStack() as cleanup:
            created = self._begin(key, data, cleanup)()
        if created:
            disk.sync_name(os.path.join(self.root, key))
        return created

    def create_each(self, objects: Iterable[tuple[str, bytes]]) -> None:
        """Each is synced only once the next is written, so that the disk is never idle."""
        key = ""
        finish: Callable[[], bool] | None = None
        with contextlib.ExitStack() as cleanup:
            for key, data in objects:
                with cleanup.pop_all():
                    earlier, finish = finish, self._begin(key, data, cleanup)
                    del data  # before the next is read
                    if earlier:
                        earlier()
            if finish:
                finish()
                disk.sync_name(os.path.join(self.root, key))

    def _begin(self, key: str, data: bytes, cleanup: contextlib.ExitStack) -> Callable[[], bool]:
        """Write an object under a temporary name. The function that this returns syncs it and gives it its name."""
        path = os.path.join(self.root, key)
        disk.make_folder(os.path.dirname(path))
        # Named after the object, so that the sweep that follows a crash finds it.
        temporary = f"{path}.{disk.random_bytes(8).hex()}.tmp"
        cleanup.callback(disk.remove, temporary)
        file = cleanup.enter_context(contextlib.closing(disk.create(temporary)))
        claim.write_all(file, data)
        file.start_writeback()

        def finish() -> bool:
            file.sync()
            try:
                disk.publish(temporary, path)
            except (FileExistsError, FileNotFoundError):  # the second means that a later part's sweep took the file
                return False
            return True

        return finish

    def read(self, key: str, size: int | None = None) -> bytes:
        return disk.read_file(os.path.join(self.root, key), -1 if size is None else size)

    def names(self, folder: str) -> list[str]:
        """List until two listings agree. One alone can miss both a new head and the old one that is deleted for it."""
        path, earlier = os.path.join(self.root, folder), None
        for _ in range(_READINGS_MAX):
            if (names := sorted(disk.list_files(path))) == earlier:
                return names
            earlier = names
        raise disk.os_error(errno.EBUSY, path)

    def keys(self) -> list[str]:
        if not disk.exists(self.root):
            return []
        return [path[len(self.root) :].lstrip("/") for path in disk.files_under(self.root)]

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            disk.remove(os.path.join(self.root, key))
        disk.sync_name(os.path.join(self.root, keys[0]))

    def require_atomic(self) -> None:
        """A folder always is, since `link` refuses a name that is taken."""


class Remote:
    def __init__(self, root: str) -> None:
        self.root = root
        self._system, path = remote.filesystem(root)
        self._path = path.rstrip("/")

    def create(self, key: str, data: bytes) -> bool:
        path = f"{self._path}/{key}"

        def put() -> bool:
            self._system.invalidate_cache()
            if self._system.exists(path):
                return False
            self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._system.pipe_file(path, data)
            return True

        return self._ask(key, put)

    def create_each(self, objects: Iterable[tuple[str, bytes]]) -> None:
        for key, data in objects:
            self.create(key, data)
            del data  # before the next is read

    def read(self, key: str, size: int | None = None) -> bytes:
        data: bytes = self._ask(key, partial(self._system.cat_file, f"{self._path}/{key}", start=0, end=size))
        return data

    def names(self, folder: str) -> list[str]:
        return [name for name in self._under(f"{self._path}/{folder}/") if "/" not in name]

    def keys(self) -> list[str]:
        return self._under(f"{self._path}/")

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            with contextlib.suppress(FileNotFoundError):
                self._ask(key, partial(self._system.rm_file, f"{self._path}/{key}"))

    def require_atomic(self) -> None:
        raise TapeError(
            f"{self.root.partition('://')[0]} is not known to create an object only if it is absent, "
            "so it cannot keep two writers apart",
            self.root,
            hint='Use a folder or S3 for mirror=. "tapehead push" can still copy tapes here.',
        )

    def _under(self, prefix: str) -> list[str]:
        self._system.invalidate_cache()
        return [path.removeprefix(prefix) for path in self._ask("", partial(self._system.find, prefix))]

    def _ask(self, key: str, request: Callable[[], T]) -> T:
        return remote.retrying(f"{self.root}/{key}", request, "the request failed")


class S3(Remote):
    """It makes S3's own calls, since fsspec's add requests, and answer from a cache."""

    def create(self, key: str, data: bytes) -> bool:
        def put() -> bool:
            try:
                self._call("put_object", Key=self._key(key), Body=data, IfNoneMatch="*")
            except OSError as error:
                if isinstance(error, FileExistsError) or remote.status_of(error.__cause__) == 412:
                    return False
                raise
            return True

        return self._ask(key, put)

    def read(self, key: str, size: int | None = None) -> bytes:
        path = f"{self._path}/{key}"

        def get() -> bytes:
            try:
                data: bytes = self._system.cat_file(path, start=0, end=size, timeout=_S3_REQUEST_SECONDS_MAX)
            except OSError as error:
                if remote.status_of(error.__cause__) == 416:  # an empty object has no range
                    return b""
                raise
            return data

        return self._ask(key, get)

    def delete(self, keys: list[str]) -> None:
        for start in range(0, len(keys), _S3_DELETES_MAX):
            batch = {"Objects": [{"Key": self._key(key)} for key in keys[start : start + _S3_DELETES_MAX]]}
            answer = self._ask("", partial(self._call, "delete_objects", Delete=batch | {"Quiet": True}))
            for failure in answer.get("Errors", ()):
                raise OSError(errno.EIO, f"{failure['Key']} cannot be deleted: {failure['Code']}", self.root)

    def require_atomic(self) -> None:
        """Some servers that speak S3 ignore the condition, and an old botocore does not send it."""
        if self.root not in _proven and self.create(_PROBE, b"") and self.create(_PROBE, b""):
            raise TapeError(
                "a put with If-None-Match overwrote an object, so this store cannot keep two writers apart",
                self.root,
                hint="Upgrade s3fs and botocore, or use a server that has conditional writes.",
            )
        _proven.add(self.root)

    def _under(self, prefix: str) -> list[str]:
        prefix, found, rest = prefix.partition("/")[2], [], dict[str, str]()
        while True:
            page = self._ask("", partial(self._call, "list_objects_v2", Prefix=prefix, **rest))
            found += [entry["Key"].removeprefix(prefix) for entry in page.get("Contents", ())]
            if not page.get("IsTruncated"):
                return found
            rest = {"ContinuationToken": page["NextContinuationToken"]}

    def _key(self, key: str) -> str:
        return f"{self._path}/{key}".partition("/")[2]

    def _call(self, method: str, **arguments: Any) -> Any:
        bucket = self._path.partition("/")[0]
        return self._system.call_s3(method, Bucket=bucket, timeout=_S3_REQUEST_SECONDS_MAX, **arguments)
