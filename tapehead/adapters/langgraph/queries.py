"""What LangGraph asks of a thread, answered in its own types."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from tapehead.adapters.langgraph.thread import Address, Thread
from tapehead.adapters.langgraph.values import LostValueError, Stored, Values

T = TypeVar("T")
Search = Callable[["Query"], list[Address]]
Ancestor = tuple[Address, Any, set[str]]


class Query:
    def __init__(self, thread: Thread, values: Values, serde: SerializerProtocol) -> None:
        self._thread, self._values, self._serde = thread, values, serde

    def first_whole(self, thread_id: str, ns: str, ids: Iterable[str]) -> CheckpointTuple | None:
        """The first of these checkpoints that has all its values. On a salvaged tape, some may have lost one."""
        for checkpoint_id in ids:
            try:
                return self.checkpoint(thread_id, Address(ns, checkpoint_id))
            except LostValueError as error:
                logging.getLogger("tapehead").warning("%s", error)
        return None

    def checkpoint(self, thread_id: str, address: Address) -> CheckpointTuple | None:
        if not address.id:
            ids = filter(None, self._thread.checkpoints.get(address.ns, ()))
            return self.first_whole(thread_id, address.ns, sorted(ids, reverse=True))
        if (record := self._thread.record(address)) is None:
            return None
        checkpoint = self._load(record["checkpoint"])
        checkpoint["channel_values"] = {name: self._load(stored) for name, stored in record["values"].items()}
        return CheckpointTuple(
            config_of(thread_id, *address),
            checkpoint,
            self._load(record["metadata"]),
            record["parent"] and config_of(thread_id, address.ns, record["parent"]),
            [(write.task, write.channel, self._load(write.value)) for write in self._thread.writes(address)],
        )

    def unchanged(self, parent: Address, versions: ChannelVersions) -> dict[str, Stored]:
        """The parent's values of the channels that still have its version."""
        if (record := self._thread.record(parent)) is None:
            return {}
        old = self._load(record["checkpoint"])["channel_versions"]
        return {c: stored for c, stored in record["values"].items() if c in old and old[c] == versions.get(c)}

    def search(self, where: Mapping[str, Any], filter: dict[str, Any] | None, before: Any) -> list[Address]:
        ns, checkpoint_id = where.get("checkpoint_ns"), where.get("checkpoint_id")
        return [
            address
            for address in self._thread.addresses()
            if ns in (None, address.ns)
            and (not checkpoint_id or checkpoint_id == address.id)
            and (not before or address.id < before)
            and (not filter or _matches(self._metadata(address), filter))
        ]

    def of_runs(self, run_ids: set[str]) -> list[Address]:
        return [a for a in self._thread.addresses() if str(self._metadata(a).get("run_id")) in run_ids]

    def superseded(self) -> list[Address]:
        kept = set()
        for latest in (self._thread.latest(ns) for ns, ids in self._thread.checkpoints.items() if ids):
            deltas = set(self._metadata(latest).get("counters_since_delta_snapshot") or ())
            missing = deltas.difference(self._thread.record(latest)["values"])
            kept |= {latest, *(address for address, _, _ in self._ancestors(latest, missing))}
        return [address for address in self._thread.addresses() if address not in kept]

    def deltas(self, address: Address, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        for ancestor, record, missing in reversed(list(self._ancestors(self._or_latest(address), channels))):
            for channel in missing.intersection(record["values"]):
                histories[channel]["seed"] = self._load(record["values"][channel])
            for write in self._thread.writes(ancestor):
                if write.channel in missing:
                    histories[write.channel]["writes"].append((write.task, write.channel, self._load(write.value)))
        return histories

    def _ancestors(self, address: Address, channels: Iterable[str]) -> Iterator[Ancestor]:
        """Back to where each channel has a value. Each comes with the channels that had none after it."""
        missing, seen, record = set(channels), {address}, self._thread.record(address)
        while missing and record and (address := Address(address.ns, record["parent"])) not in seen:
            seen.add(address)
            if record := self._thread.record(address):
                yield address, record, missing
                missing = missing.difference(record["values"])

    def _or_latest(self, address: Address) -> Address:
        return address if address.id else self._thread.latest(address.ns)

    def _metadata(self, address: Address) -> Any:
        return self._load(self._thread.record(address)["metadata"])

    def _load(self, stored: Stored) -> Any:
        return self._serde.loads_typed(self._values.load(stored))


def config_of(thread_id: Any, ns: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}


def _matches(metadata: dict[str, Any], filter: dict[str, Any]) -> bool:
    return all(_field(metadata, key) == value for key, value in filter.items())


def _field(metadata: Any, key: str) -> Any:
    """A key with dots is a path, as in SqliteSaver."""
    for step in [key] if key in metadata else key.split("."):
        metadata = metadata.get(step) if isinstance(metadata, dict) else None
    return metadata
