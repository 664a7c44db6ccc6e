"""What the commands do, as Python calls."""

import os
import time
from pathlib import Path

import pytest

import tapehead
from tapehead.query import grep, info, list_tapes, measure, parallel, throughput, verify_all


@pytest.fixture
def folder(tmp_path):
    """a.tape is whole, b.tape is torn, and c.tape is no tape."""
    for name in "ab":
        with tapehead.open(tmp_path / f"{name}.tape", "x") as tape:
            tape.append(b'{"text": "caf\\u00e9"}', kind="note", time=10)
            tape.append(b"tea", time=20)
    with (tmp_path / "b.tape").open("ab") as file:
        file.write(b"junk")
    (tmp_path / "c.tape").write_text("no tape at all, " * 10)
    return tmp_path


def test_info_gives_the_totals(folder):
    found = info(folder / "a.tape")
    assert (found.kinds, found.time_min, found.time_max, found.raw_size) == ({"note": 1, "event": 1}, 10, 20, 24)


@pytest.mark.parametrize("processes", [False, True])
def test_listing_and_verifying_go_on_past_a_bad_file(folder, monkeypatch, processes):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    monkeypatch.setattr(parallel, "_MANY_TAPES", 2)
    listed = [(Path(p).name, t and t.state, type(e)) for p, t, e in list_tapes(folder, processes=processes)]
    assert listed == [
        ("a.tape", "closed", type(None)),
        ("b.tape", "torn", type(None)),
        ("c.tape", None, tapehead.NotATapeError),
    ]
    whole, torn, error = verify_all(folder, processes=processes)
    assert (whole.status, torn.status, error.path) == ("intact", "torn", str(folder / "c.tape"))


@pytest.mark.skipif(not os.path.exists("/proc"), reason="needs /proc")
@pytest.mark.parametrize("processes", [False, True])
def test_other_processes_are_used_only_on_request(monkeypatch, processes):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    pids = set(parallel.each(os.readlink, ["/proc/self"] * 300, whole=False, processes=processes))
    assert (str(os.getpid()) not in pids) == processes


def test_grep_finds_escaped_text(folder):
    with tapehead.open(folder / "a.tape") as tape:
        [(frame, [hit])] = grep(tape, "CAFÉ", ignore_case=True)
        assert (frame.seq, hit.where, hit.text) == (0, "note", "café")
        assert list(grep(tape, "café", kinds="event")) == []


def test_measuring_does_not_time_the_scratch_files_coming_and_going(folder, monkeypatch):
    late = []

    def taking_an_hour(real):
        return lambda *args, **more: late.append(3600) or real(*args, **more)

    clock = time.perf_counter
    monkeypatch.setattr(throughput.time, "perf_counter", lambda: clock() + sum(late))
    for name in ("mkdir", "rmdir", "remove"):
        monkeypatch.setattr(os, name, taking_an_hour(getattr(os, name)))
    rates = measure(folder / "a.tape")
    assert (len(rates), bool(late), sorted(os.listdir(folder))) == (6, True, ["a.tape", "b.tape", "c.tape"])
    assert max(rate.seconds for rate in rates) < 3600


def test_a_query_gives_json_or_cells_and_tells_of_torn_tails(folder):
    sql = pytest.importorskip("tapehead.query.sql", exc_type=ImportError)
    paths, torn = [folder / "a.tape", folder / "b.tape"], []
    query = "SELECT kind, count(*) AS n FROM frames GROUP BY ALL ORDER BY kind"
    [page] = sql.run(query, paths, on_torn=lambda path, _: torn.append(path))
    assert (page.rows, torn) == (['{"kind":"event","n":2}', '{"kind":"note","n":2}'], [str(paths[1])])
    [page] = sql.run(query, paths, width=3, kinds="note")
    assert (page.rows, page.numeric) == ([("not", "2")], ["n"])
    with pytest.raises(sql.QueryError, match="nothing"):
        list(sql.run("SELECT nothing FROM frames", paths))
