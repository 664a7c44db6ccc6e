"""LangGraph's checkpointer interface, on a tape for each thread."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from tapehead.adapters.langgraph import queries
from tapehead.adapters.langgraph.queries import Query
from tapehead.adapters.langgraph.thread import CHECKPOINT, WRITES, Address, Thread
from tapehead.adapters.tapes import LOCK_TIMEOUT, Durability, Tapes
from tapehead.adapters.threads import in_thread
from tapehead.engine import StrPath


class TapeSaver(BaseCheckpointSaver[Any]):
    """Each thread's checkpoints on one tape in the folder `root`, for synchronous and asynchronous graphs.

    Tasks, threads and processes may share a saver and its folder.
    """

    def __init__(
        self,
        root: StrPath,
        *,
        serde: SerializerProtocol | None = None,
        durability: Durability = "flush",
        lock_timeout: float = LOCK_TIMEOUT,
        mirror: StrPath | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._tapes = Tapes(root, durability, lock_timeout, mirror)

    def close(self) -> None:
        """Sync the tapes and unlock them now, which otherwise happens once they are idle."""
        self._tapes.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_next_version(self, current: Any, channel: None = None) -> Any:
        if isinstance(current, str):  # a checkpoint that another saver numbered
            return f"{int(current.partition('.')[0]) + 1:032}"
        return (current or 0) + 1

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent, dumps = _address(config), self.serde.dumps_typed
        body = dumps({**checkpoint, "channel_values": {}})
        about = dumps(get_checkpoint_metadata(config, metadata))
        with self._tapes.writing(_thread_id(config), Thread) as (thread, tape), thread.values(tape, parent) as values:
            kept = Query(thread, values, self.serde).unchanged(parent, checkpoint["channel_versions"])
            record = {
                "ns": parent.ns,
                "id": checkpoint["id"],
                "parent": parent.id or None,
                "checkpoint": values.store(body, inline=True),
                "metadata": values.store(about, inline=True),
                "values": {
                    name: kept[name] if name in kept and name not in new_versions else values.store(dumps(value))
                    for name, value in checkpoint["channel_values"].items()
                },
            }
            thread.add(tape, values, CHECKPOINT, record)
        return queries.config_of(config["configurable"]["thread_id"], parent.ns, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        address = _address(config)
        typed = [(WRITES_IDX_MAP.get(c, n), c, self.serde.dumps_typed(v)) for n, (c, v) in enumerate(writes)]
        if not typed:
            return
        with self._tapes.writing(_thread_id(config), Thread) as (thread, tape), thread.values(tape, address) as values:
            stored = [[position, channel, values.store(value)] for position, channel, value in typed]
            record = {"ns": address.ns, "id": address.id, "task": task_id, "path": task_path, "writes": stored}
            thread.add(tape, values, WRITES, record)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        name = _thread_id(config)
        return self._ask(name, lambda query: query.checkpoint(name, _address(config)), None)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Newest first. Each checkpoint is read as it is asked for, and no file stays open in between."""
        where = config["configurable"] if config else {}
        search = partial(Query.search, where=where, filter=filter, before=before and get_checkpoint_id(before))
        if config and "thread_id" in where:
            found = self._search(_thread_id(config), search)
        else:
            found = self._search_all(search)
        found.sort(key=lambda hit: hit[0].id, reverse=True)
        tuples = (
            self._ask(name, partial(Query.first_whole, thread_id=name, ns=ns, ids=[checkpoint_id]), None)
            for (ns, checkpoint_id), name in found
        )
        yield from islice((item for item in tuples if item is not None), None if (limit or 0) < 0 else limit)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        nothing: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        return self._ask(_thread_id(config), lambda query: query.deltas(_address(config), channels), nothing)

    def delete_thread(self, thread_id: str) -> None:
        """Remove the thread's file."""
        self._tapes.delete(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """This reads every thread."""
        search = partial(Query.of_runs, run_ids=set(map(str, run_ids)))
        for name in {name for _, name in self._search_all(search)} if run_ids else ():
            self._remove(name, search)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`keep_latest` also keeps the ancestors from which a DeltaChannel is rebuilt."""
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f'strategy must be "keep_latest" or "delete", not {strategy!r}')
        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                self._remove(str(thread_id), Query.superseded)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        source, target = str(source_thread_id), str(target_thread_id)
        with self._tapes.reader(source) as tape:
            if tape is not None and source != target:
                thread = Thread()  # the cached one would stay locked during the wait for the target
                thread.read(tape)
                with self._tapes.writer(target) as writer:
                    thread.copy(tape, writer)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        work = partial(self.put, config, checkpoint, metadata, new_versions)
        return await self._tapes.in_order(_thread_id(config), work)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._tapes.in_order(_thread_id(config), partial(self.put_writes, config, writes, task_id, task_path))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await in_thread(partial(self.get_tuple, config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        tuples = self.list(config, filter=filter, before=before, limit=limit)
        while (item := await in_thread(lambda: next(tuples, None))) is not None:
            yield item

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        return await in_thread(partial(self.get_delta_channel_history, config=config, channels=channels))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._tapes.in_order(str(thread_id), partial(self.delete_thread, thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await in_thread(partial(self.delete_for_runs, run_ids))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await in_thread(partial(self.prune, thread_ids, strategy=strategy))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        work = partial(self.copy_thread, source_thread_id, target_thread_id)
        await self._tapes.in_order(str(target_thread_id), work)

    def _ask(self, name: str, question: Callable[[Query], queries.T], absent: queries.T) -> queries.T:
        with self._tapes.reading(name, Thread) as found:
            if found is None:
                return absent
            thread, tape = found
            with thread.values(tape) as values:
                return question(Query(thread, values, self.serde))

    def _search(self, name: str, search: queries.Search) -> builtins.list[tuple[Address, str]]:
        nothing: builtins.list[Address] = []
        return [(address, name) for address in self._ask(name, search, nothing)]

    def _search_all(self, search: queries.Search) -> builtins.list[tuple[Address, str]]:
        found = []
        for name in self._tapes.names():
            with self._tapes.passing_over_faults():
                found += self._search(name, search)
        return found

    def _remove(self, name: str, search: queries.Search) -> None:
        if name in self._tapes:
            with self._tapes.writing(name, Thread) as (thread, tape), thread.values(tape) as values:
                thread.remove(tape, search(Query(thread, values, self.serde)))


def _thread_id(config: RunnableConfig) -> str:
    return str(config["configurable"]["thread_id"])


def _address(config: RunnableConfig) -> Address:
    """The id is empty where the config names no checkpoint."""
    return Address(config["configurable"].get("checkpoint_ns") or "", str(get_checkpoint_id(config) or ""))
