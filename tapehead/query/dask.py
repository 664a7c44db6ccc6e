"""Tapes on Dask: as a DataFrame, and verified on a cluster. docs/many-tapes.md is the manual."""

from __future__ import annotations

import logging
import math
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tapehead
from tapehead import Report, TapeError
from tapehead.engine import Kinds, OnDamage, Time, is_url, open_source
from tapehead.extras import require

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa
else:
    require("dask", "dask")
    pa = require("pyarrow", "dask")

from tapehead.query import parallel
from tapehead.query.arrow import SCHEMA, Part, Paths, Scan, Wanted, tapes_in
from tapehead.query.verifying import report_or_error

__all__ = ["read_tapes", "verify_tapes"]

PARTITION_SIZE = 16 * 1024 * 1024
# Opening a tape costs about as much as reading this many bytes of it.
_OPENING_COST = 16 * 1024
# A partition of a big tape also ends when its payloads reach this many times `partition_size`.
_EXPANSION_MAX = 8
_TAPES_A_TASK_MAX = 256
_TASKS_A_THREAD = 16
_CONNECT_SECONDS = 10


def read_tapes(
    paths: Paths,
    kinds: Kinds | None = None,
    since: Time | None = None,
    until: Time | None = None,
    *,
    internal: bool = False,
    on_damage: OnDamage | None = None,
    partition_size: int = PARTITION_SIZE,
) -> dd.DataFrame:
    """The frames that `replay` gives, as a DataFrame. `on_damage` runs on the workers.

    A partition holds about `partition_size` bytes of tape: several small tapes, or a big one's share.
    """
    dataframe = require("dask.dataframe", "dask")
    if partition_size < 1:
        raise ValueError(f"partition_size must be a positive count of bytes, not {partition_size}")
    wanted = Wanted.of(kinds, since, until, internal, on_damage)
    partitions = list(_partitions([_absolute(path) for path in tapes_in(paths)], partition_size))
    return dataframe.from_map(
        _read_partition,
        partitions or [[]],
        # Dask names a result by its arguments, and a tape may have grown since it last had that name.
        args=[wanted, uuid.uuid4().hex],
        meta=_read_partition([], wanted, ""),
        label="read-tapes",
        enforce_metadata=False,
    )


def _absolute(path: str) -> str:
    return path if is_url(path) else str(Path(path).absolute())


def _partitions(paths: list[str], partition_size: int) -> Iterator[list[Part]]:
    sizes = parallel.each(_size, paths, whole=False, processes=False)
    small: list[Part] = []
    held = 0
    for path, size in zip(paths, sizes, strict=True):
        if small and held + size > partition_size:
            yield small
            small, held = [], 0
        if size > partition_size:
            yield from ([part] for part in _split(path, partition_size))
        else:
            small.append(Part(path))
            held += size + _OPENING_COST
    if small:
        yield small


def _size(path: str) -> int:
    with closing(open_source(path)) as file:
        return file.size()


def _split(path: str, partition_size: int) -> list[Part]:
    try:
        tape = tapehead.open(path)
    except TapeError:
        return [Part(path)]  # its worker meets the same fault, and applies `on_damage`
    with tape:
        if is_url(path):  # seals lie all along a tape, so finding each would download it
            count = math.ceil(tape.size / partition_size)
            cuts = {len(tape) * nth // count for nth in range(count)}
        else:
            cuts = set(_cuts(tape.segments(), partition_size))
        bounds = sorted(cuts | {0, len(tape)})
    return [Part(path, start, stop) for start, stop in pairwise(bounds)]


def _cuts(segments: Iterable[tapehead.Segment], partition_size: int) -> Iterator[int]:
    held = 0
    for segment in segments:
        held += max(segment.end - segment.offset, (segment.raw or 0) // _EXPANSION_MAX)
        if held >= partition_size:
            yield segment.stop
            held = 0


def _read_partition(parts: list[Part], wanted: Wanted, _nonce: str, columns: list[str] | None = None) -> pd.DataFrame:
    pandas = require("pandas", "dask")
    names = SCHEMA.names if columns is None else columns
    batches = [batch.select(names) for batch in Scan(parts, wanted).reader()]
    table = pa.Table.from_batches(batches) if batches else SCHEMA.empty_table().select(names)
    # Left to itself, pandas would make an object of each payload, and Dask would then take those for text.
    types = {pa.large_string(): pandas.StringDtype("pyarrow"), pa.large_binary(): pandas.ArrowDtype(pa.large_binary())}
    return table.to_pandas(types_mapper=types.get, use_threads=False)


def verify_tapes(paths: Iterable[str], address: str) -> Iterator[Report | Exception]:
    """Verify tapes on the cluster whose scheduler is at `address`. Gives a report or an error for each, in order."""
    distributed = require("distributed", "dask")
    names = [_absolute(path) for path in paths]
    with _connect(distributed, address) as client:
        threads = sum(client.nthreads().values())
        if not threads:
            logging.getLogger(__name__).warning("%s has no workers. Waiting for one.", address)
        step = min(math.ceil(len(names) / (max(threads, 1) * _TASKS_A_THREAD)), _TAPES_A_TASK_MAX) or 1
        groups = [names[start : start + step] for start in range(0, len(names), step)]
        # A pure task's result could come from the cluster's memory of an earlier run.
        futures = deque(client.map(_verify_each, groups, pure=False))
        for group in groups:
            try:
                yield from futures.popleft().result()
            except distributed.KilledWorker:
                yield from (TapeError("not verified: every worker that tried it died.", p) for p in group)
            except CancelledError:
                raise ConnectionError(f"{address}: lost the Dask scheduler. Check that it runs") from None
            except Exception as error:
                raise OSError(
                    f"{address}: the cluster failed with {error!r}. "
                    "Its scheduler and workers need the same tapehead and extras as here"
                ) from error


def _connect(distributed: Any, address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"{address}: no Dask scheduler answers ({error}). Give its address, as in tcp://host:8786"
        ) from error


def _verify_each(paths: list[str]) -> list[Report | Exception]:
    return list(map(report_or_error, paths))
