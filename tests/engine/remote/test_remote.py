import itertools
import random
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapehead
from tapehead.engine import follow, remote
from tests.cli.conftest import damaged, torn
from tests.engine.test_references import compactions, with_references
from tests.query.servers import s3_bucket, serving
from tests.query.support import record, replayed, rows_of

fsspec = pytest.importorskip("fsspec")


@pytest.fixture(scope="module")
def bucket():
    for module in ("s3fs", "moto.server"):
        pytest.importorskip(module)
    with s3_bucket() as started:
        yield started


@pytest.fixture(scope="module")
def remote_shelf(bucket, shelf):
    folder, paths = shelf
    return [bucket.put(path, f"shelf/{Path(path).relative_to(folder)}") for path in paths]


def noise(path, count, size):
    chance = random.Random(0)
    with tapehead.open(path, "x") as tape:
        for n in range(count):
            tape.append(chance.randbytes(size), kind="rare" if n == count // 2 else "event")
    return path


@pytest.mark.parametrize("size", [2_000, 100_000, 1_000_000])
def test_the_last_ten_frames_take_at_most_five_requests(bucket, cli, size):
    url = bucket.put(noise("big.tape", 24_000_000 // size, size), "big.tape")
    with tapehead.open(url) as there, tapehead.open("big.tape") as here:
        assert there[-10:] == here[-10:]
    assert len(bucket.requests) <= 5
    assert sum(sent for _, sent in bucket.requests) < 700_000 + 50 * size
    bucket.requests.clear()
    assert cli("tail", url) == cli("tail", "big.tape")
    assert len(bucket.requests) <= 5


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"kinds": "rare"}])
def test_a_whole_read_takes_few_requests_and_fetches_little_twice(bucket, options):
    url = bucket.put(noise("big.tape", 10_000, 2000), "big.tape")
    with tapehead.open(url) as there, tapehead.open("big.tape") as here:
        assert list(there.replay(**options)) == list(here.replay(**options))
        assert len(bucket.requests) < 25
        assert sum(sent for _, sent in bucket.requests) < 1.1 * here.size


@given(st.integers(0, 3000), st.lists(st.tuples(st.integers(0, 3100), st.integers(0, 700)), max_size=30))
def test_any_reads_give_the_files_bytes_from_a_bounded_cache(size, reads):
    data = random.Random(size).randbytes(size)
    fsspec.filesystem("memory").pipe("/any", data)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in [("PAGE_SIZE", 16), ("CACHED_PAGES_MAX", 64), ("_REACH_PAGES_MAX", 16)]:
            patch.setattr(remote, name, value)
        file = remote.RemoteFile("memory://any")
        for offset, count in reads:
            assert file.read(offset, count) == data[offset : offset + count]
            assert len(file._pages) <= 64


def test_a_reader_sees_a_newer_copy_and_refuses_another_tape(bucket):
    url = bucket.put(record("a.tape", 5), "growing.tape")
    with tapehead.open(url) as tape:
        assert tape.refresh() == 5
        bucket.put(record("a.tape", 4), "growing.tape")
        assert (tape.refresh(), tape[-1].seq) == (9, 8)
        bucket.put(record("other.tape", 20), "growing.tape")
        for _ in range(2):
            with pytest.raises(tapehead.TapeRewoundError):
                tape.refresh()


def test_a_tape_replaced_in_the_middle_of_a_read_is_not_called_damaged(bucket):
    with tapehead.open(bucket.put(noise("a.tape", 30, 100_000), "swapped.tape")) as tape:
        bucket.put(noise("b.tape", 31, 100_000), "swapped.tape")
        with pytest.raises(tapehead.TapeRewoundError):
            list(tape)


@pytest.mark.parametrize("command", ["cat", "tail", "info", "verify", "ls"])
@pytest.mark.parametrize("make", [lambda path: record(path, 20), damaged, torn])
def test_commands_say_the_same_of_a_url(bucket, cli, command, make):
    url = bucket.put(make("one.tape"), "one.tape")
    there, here = cli(command, url, "--json"), cli(command, "one.tape", "--json")
    assert (there.status, there.out.replace(url, "one.tape")) == (here.status, here.out)


def test_a_prefix_is_a_folder(remote_shelf, shelf, cli):
    for given_path in ("s3://tapes/shelf", "s3://tapes/shelf/", "s3://tapes/shelf/**/*.tape"):
        done = cli("verify", given_path, "--json")
        assert (done.status, [report["path"] for report in done.objects]) == (0, remote_shelf)


def test_arrow_sql_and_dask_read_urls(remote_shelf, shelf, cli):
    parquet = pytest.importorskip("pyarrow.parquet")
    pytest.importorskip("duckdb")
    pytest.importorskip("dask.dataframe")
    from tapehead.query.dask import read_tapes

    urls = dict(zip(shelf[1], remote_shelf, strict=True))
    expected = [(urls[path], *rest) for path, *rest in replayed(shelf[1])]
    assert cli("export", "s3://tapes/shelf", "-o", "out.parquet").status == 0
    assert rows_of(parquet.read_table("out.parquet")) == expected
    assert cli("sql", "SELECT count(*) n FROM frames", "s3://tapes/shelf", "--json").objects == [{"n": len(expected)}]
    frames = read_tapes("s3://tapes/shelf", partition_size=40_000)
    assert frames.npartitions > 4
    assert list(frames.compute(scheduler="sync").itertuples(index=False, name=None)) == expected


def test_a_session_opens_at_a_url(bucket, cli):
    from tapehead.session import Session

    with Session("run.tape", dialect="openai") as session:
        session.add({"role": "user", "content": "hello"})
    url = bucket.put("run.tape", "run.tape")
    assert cli("context", url, "--json") == cli("context", "run.tape", "--json")
    assert cli("view", url, "-o", "-") == cli("view", "run.tape", "-o", "-")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["cat", "s3://tapes/missing.tape"], "s3://tapes/missing.tape: no such file"),
        (["cat", "s3://no-bucket/a.tape"], "s3://no-bucket/a.tape: no such file"),
        (["cat", "s3://tapes/shelf"], "is a folder"),
        (["cat", "nonsense://a.tape"], "Protocol not known"),
        (["recover", "s3://tapes/shelf/a.tape"], "URL"),
    ],
)
def test_a_mistake_is_one_line(remote_shelf, cli, args, said):
    done = cli(*args)
    assert (done.status, len(done.err.splitlines())) == (1, 1)
    assert said in done.err


def test_http_needs_ranges_only_for_a_large_tape():
    pytest.importorskip("aiohttp")
    werkzeug = pytest.importorskip("werkzeug")

    def application(environ, start_response):
        _, manner, name = environ["PATH_INFO"].split("/")
        if manner == "forbidden":
            return werkzeug.Response(status=403)(environ, start_response)
        response = werkzeug.utils.send_file(Path(name).resolve(), environ, conditional=manner == "ranges")
        return response(environ, start_response)

    record("small.tape", 5)
    noise("big.tape", 30, 100_000)
    with serving(application) as (address, _):
        assert tapehead.verify(f"{address}/ranges/big.tape").frames == 30
        assert tapehead.verify(f"{address}/whole/small.tape").frames == 5
        with pytest.raises(tapehead.TapeError, match="byte ranges"):
            tapehead.open(f"{address}/whole/big.tape")
        with pytest.raises(OSError, match="403"):
            tapehead.open(f"{address}/forbidden/big.tape")
    with socket.socket() as deaf, pytest.raises(OSError, match="Cannot connect"):
        deaf.bind(("127.0.0.1", 0))
        tapehead.open(f"http://127.0.0.1:{deaf.getsockname()[1]}/a.tape")


def flaky(path, failures):
    """Serves the file by ranges, but answers 503 to the requests whose numbers are in `failures`."""
    from werkzeug.utils import send_file
    from werkzeug.wrappers import Response

    numbers = itertools.count()

    def application(environ, start_response):
        response = Response(status=503) if next(numbers) in failures else send_file(path, environ)
        return response(environ, start_response)

    return application


@pytest.mark.parametrize("failures", [{0, 1}, {1}, {2}, {3, 4}])
def test_a_passing_failure_is_retried(tmp_path, monkeypatch, failures):
    pytest.importorskip("werkzeug")
    monkeypatch.setattr(remote, "_RETRY_PAUSES", (0, 0, 0, 0))
    path = noise(tmp_path / "a.tape", 40, 100_000)
    with serving(flaky(path, failures)) as (address, requests), tapehead.open(f"{address}/a.tape") as there:
        assert list(there) == list(tapehead.open(path))
    assert len(requests) > max(failures)


def test_a_tape_with_references_reads_whole_over_http(tmp_path):
    pytest.importorskip("werkzeug")
    path, frames = tmp_path / "a.tape", compactions()
    with tapehead.open(path, "x") as tape:
        for data in frames:
            tape.append(data)
    assert with_references(path)
    with serving(flaky(path, ())) as (address, _), tapehead.open(f"{address}/a.tape") as there:
        assert list(there.payloads()) == list(there.payloads(reverse=True))[::-1] == frames
        assert [there[number].data for number in range(len(there))] == frames
        assert tapehead.verify(there.path).status == "intact"


def test_retries_are_bounded(tmp_path, monkeypatch):
    pytest.importorskip("werkzeug")
    monkeypatch.setattr(remote, "_RETRY_PAUSES", (0, 0, 0, 0))
    path = noise(tmp_path / "a.tape", 1, 10)
    with serving(flaky(path, range(1, 1000))) as (address, requests), pytest.raises(OSError, match="503"):
        tapehead.open(f"{address}/a.tape")
    assert len(requests) == 1 + 5


def test_an_idle_follower_of_a_url_backs_off(bucket, tmp_path, monkeypatch):
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        if len(pauses) == 8:
            tape.close()

    monkeypatch.setattr(follow, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic))
    with tapehead.open(bucket.put(noise(tmp_path / "a.tape", 1, 10), "idle.tape")) as tape:
        bucket.requests.clear()
        assert list(tape.follow(1)) == []
    assert pauses == [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
    assert bucket.requests == [("HEAD", 0)] * 8


@pytest.fixture
def in_memory(monkeypatch):
    system = fsspec.filesystem("memory")
    monkeypatch.setattr(type(system), "store", {})
    monkeypatch.setattr(type(system), "pseudo_dirs", [""])
    return system


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("memory://runs/*/runs.tape", ["memory://runs/one/runs.tape"]),
        ("memory://*.tape", ["memory://top.tape"]),
        ("memory://", ["memory://runs/one/runs.tape", "memory://top.tape"]),
    ],
)
def test_a_pattern_may_start_at_the_root_or_repeat_its_folder_s_name(in_memory, pattern, found):
    in_memory.pipe({"runs/one/runs.tape": b"", "top.tape": b""})
    assert tapehead.engine.find_tapes(pattern) == found


def test_salvage_does_not_take_a_failed_request_for_lost_frames(in_memory, tmp_path, monkeypatch):
    noise(tmp_path / "run.tape", 200, 10_000)
    in_memory.put_file(str(tmp_path / "run.tape"), "run.tape")
    cat_file = type(in_memory).cat_file

    def fail_after_the_start(self, path, start, end):
        if start:
            raise OSError("the server has gone")
        return cat_file(self, path, start, end)

    monkeypatch.setattr(type(in_memory), "cat_file", fail_after_the_start)
    with pytest.raises(OSError, match="the server has gone"):
        tapehead.salvage("memory://run.tape", tmp_path / "copy.tape")
    assert not (tmp_path / "copy.tape").exists()
