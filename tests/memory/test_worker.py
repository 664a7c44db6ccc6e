import json
import subprocess
import sys
import threading

import pytest

from tapehead.memory import job, worker
from tapehead.memory.index import database
from tests.memory.conftest import injected


@pytest.fixture(autouse=True)
def _own_jobs(monkeypatch):
    monkeypatch.setattr(worker, "_JOBS", dict(worker._JOBS))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def test_once_rebuilds_the_index_and_says_that_the_extra_is_absent(cli, memory):
    memory.remember("walrus")
    database.remove_index(memory.root)
    (done,) = cli("worker", "--once", "--json").objects
    assert (done["ok"], done["failures"]) == (True, [])
    index, embeddings, integrity = done["jobs"]
    assert integrity == {"job": "integrity", "message": "1 tape verified, 0 waiting"}
    assert index == {"job": "search-index", "message": "1 item from 1 tape, 1 new"}
    assert embeddings["job"] == "embedding-health" and '".[semantic]"' in embeddings["message"]
    assert "walrus" in injected(memory, "UserPromptSubmit", prompt="walrus")


def test_other_packages_jobs_and_failures_stop_no_other(cli, memory, tmp_path, monkeypatch):
    (tmp_path / "extra_jobs.py").write_text(
        "def count(memory):\n    return f'{len(memory.recall(\"walrus\"))} found'\n"
    )
    info = tmp_path / "extra_jobs-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: extra-jobs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tapehead.jobs]\nbroken = no_such_module:f\ncount = extra_jobs:count\n")
    monkeypatch.syspath_prepend(tmp_path)
    job("quits")(lambda memory: sys.exit("enough"))
    memory.remember("walrus")
    done = cli("worker", "--once", "--json")
    (report,) = done.objects
    assert (done.status, report["ok"], report["jobs"][2:-1]) == (1, False, [{"job": "count", "message": "1 found"}])
    assert [failure["job"] for failure in report["failures"]] == ["quits", "broken"]


def test_jobs_run_only_when_the_store_changes(memory):
    class Polls(threading.Event):
        count = 0

        def wait(self, timeout):
            self.count += 1
            if action := {
                10: lambda: memory.remember("two"),
                20: lambda: database.remove_index(memory.root),
                30: self.set,
            }.get(self.count):
                action()

    memory.remember("one")
    polls = Polls()
    assert [polls.count for _ in memory.watch(stop=polls)] == [0, 10, 20]


def test_it_stays_up_until_terminated():
    command = [sys.executable, "-m", "tapehead", "worker", "--json", "--model", "none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        first = process.stdout.readline()
        running = process.poll() is None
        process.terminate()
        assert (process.communicate(timeout=30)[1], process.returncode, running) == (b"", 0, True)
    assert json.loads(first)["jobs"][1]["message"] == "embeddings are turned off"
