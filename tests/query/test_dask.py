import os
import signal
import socket
import threading
from pathlib import Path

import pytest

import tapehead
from tests.cli.conftest import damaged
from tests.query.servers import dask_cluster, wait_for
from tests.query.support import FILTERS, flip, record, replayed, tear

pytest.importorskip("dask.dataframe")
pytest.importorskip("distributed")

from tapehead.query import dask as on_dask
from tapehead.query.dask import read_tapes, verify_tapes


@pytest.fixture(scope="module")
def cluster():
    with dask_cluster(2) as started:
        yield started


def rows(frames, scheduler="sync"):
    return list(frames.compute(scheduler=scheduler).itertuples(index=False, name=None))


@pytest.mark.parametrize("filters", FILTERS)
def test_read_tapes_gives_what_replay_gives(shelf, filters):
    folder, paths = shelf
    frames = read_tapes(folder, partition_size=30_000, **filters)
    assert frames.npartitions > len(paths)
    assert rows(frames) == replayed(paths, **filters)
    assert dict(frames.compute(scheduler="sync").dtypes) == dict(frames.dtypes)


def test_a_big_tape_is_split_at_its_seals(shelf):
    path = shelf[1][0]
    starts = read_tapes(path, partition_size=20_000)["seq"].map_partitions(min).compute(scheduler="sync")
    with tapehead.open(path) as tape:
        assert len(starts) > 4
        assert set(starts) < {segment.first for segment in tape.segments()}


def test_small_tapes_share_a_partition_and_paths_become_absolute():
    paths = [os.path.abspath(record(f"{n:02}.tape", 3, n)) for n in range(30)]
    frames = read_tapes(".")
    os.chdir("/")
    assert frames.npartitions == 1
    assert rows(frames) == replayed(paths)
    assert len(read_tapes([]).compute(scheduler="sync")) == 0


def test_damage_is_an_error_unless_there_is_a_callback(cluster):
    path = os.path.abspath(damaged("bad.tape"))
    with pytest.raises(tapehead.DamagedTapeError) as raised:
        rows(read_tapes(path), cluster.client)
    assert raised.value.lost == range(100, 101)
    skipping = read_tapes(path, on_damage=id, partition_size=5000)
    assert rows(skipping, cluster.client) == replayed([path], on_damage=id)


def test_a_tape_that_has_grown_is_not_answered_from_the_clusters_memory(cluster):
    kept = cluster.client.persist(read_tapes(record("a.tape", 5)))
    assert len(rows(kept, cluster.client)) == 5
    assert len(rows(read_tapes(record("a.tape", 2)), cluster.client)) == 7


def test_verify_finds_one_flipped_bit_among_many_tapes(cluster, cli):
    for n in range(120):
        record(f"tapes/{n:03}.tape", 60, n)
    assert cli("verify", "tapes", "--scheduler", cluster.address).status == 0
    flip("tapes/077.tape")
    done = cli("verify", "tapes", "--json", "--scheduler", cluster.address)
    assert done.status == 4
    assert [report["path"] for report in done.objects if report["status"] != "intact"] == ["tapes/077.tape"]
    tear("tapes/003.tape")
    Path("tapes/junk.tape").write_text("junk")
    there, here = (cli("verify", "tapes", "--json", *more) for more in (["--scheduler", cluster.address], []))
    assert [report for report in there.objects if "error" not in report] == here.objects[:-1]
    assert "not a tape" in there.objects[-1]["error"]


def test_no_scheduler_is_one_line(cli, monkeypatch):
    monkeypatch.setattr(on_dask, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = cli("verify", record("a.tape", 1), "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert (done.status, len(done.err.splitlines())) == (1, 1)
    assert "no Dask scheduler answers" in done.err


def losing_a_worker(cluster, job):
    """Run a job, and kill a worker once it holds tasks and the other has finished some."""
    pids = cluster.client.run(os.getpid)
    (doomed, pid), (other, _) = pids.items()
    results = []
    os.kill(pid, signal.SIGSTOP)  # so that the job cannot end before the kill
    thread = threading.Thread(target=lambda: results.append(job()), daemon=True)
    thread.start()
    try:
        wait_for(lambda: cluster.client.processing()[doomed] and cluster.client.has_what()[other])
        assert thread.is_alive()
    finally:
        os.kill(pid, signal.SIGKILL)
    thread.join(90)
    wait_for(lambda: len(cluster.client.nthreads()) == 1)
    return results[0]


def test_the_answers_stand_when_a_worker_is_killed_midway(cluster, shelf):
    folder, paths = shelf
    frames = read_tapes(folder, partition_size=8000)
    assert losing_a_worker(cluster, lambda: rows(frames, cluster.client)) == replayed(paths)
    cluster.add_workers(1)
    many = [os.path.abspath(record(f"{n}.tape", 60, n)) for n in range(40)]
    flip(many[20])
    reports = losing_a_worker(cluster, lambda: list(verify_tapes(many, cluster.address)))
    assert reports == [tapehead.verify(path) for path in many]
    assert [report.status for report in reports].count("damaged") == 1
