"""Every command in commands.txt still does what is recorded there. Keys and flags may be added."""

import json
import os
import re
import signal
import subprocess

import pytest

import tapehead
from tests.release1.support import assert_holds, need, sections

pytestmark = pytest.mark.usefixtures("store")

SECTIONS = sections("commands.txt")


def bash(command, env):
    env = env | {"TAPEHEAD_HOME": os.path.abspath("memory"), "TZ": "UTC"}
    line = ["bash", "-e", "-o", "pipefail", "-c", command]
    done = subprocess.run(line, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    out, err = (data.decode(errors="replace").replace(os.getcwd(), "$PWD") for data in (done.stdout, done.stderr))
    return done.returncode, out, err


def check(command, recorded, env):
    status, out, err = bash(command, env)
    wanted, objects, where = 0, [], f"$ {command}\n{out[:2000]}{err}\n"
    for line in recorded:
        match line.partition(" "):
            case "status", _, number:
                wanted = int(number)
            case "is", _, text:
                assert out == json.loads(text), where
            case "has", _, text:
                assert text in out, where
            case "lacks", _, text:
                assert text not in out, where
            case "warns", _, text:
                assert text in err, where
            case _:
                objects.append(json.loads(line))
    assert status == wanted, where
    assert "Traceback" not in err, where
    if objects:
        assert_holds([json.loads(line) for line in out.splitlines()], objects, f"{where}output")


@pytest.mark.parametrize(("name", "extra", "lines"), SECTIONS, ids=[name for name, *_ in SECTIONS])
def test_a_section_s_commands(name, extra, lines, env):
    need(*extra.split())
    before, *steps = re.split(r"^\$ ", "\n".join(lines), flags=re.M)
    assert steps and not before
    for step in steps:
        command, *recorded = step.splitlines()
        check(command, recorded, env)


@pytest.mark.parametrize("flag", ["-f", "--follow"])
def test_tail_follows_until_ctrl_c(flag, env):
    def heed_ctrl_c():  # a shell's background jobs inherit an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.alarm(60)

    command = ["tapehead", "tail", flag, "-n", "1", "--json", "plain/zstd.tape"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as tail:
        assert json.loads(tail.stdout.readline())["seq"] == 13
        with tapehead.open("plain/zstd.tape", "a") as tape:
            tape.append(b"new")
        assert json.loads(tail.stdout.readline())["data"] == "new"
        tail.send_signal(signal.SIGINT)
    assert tail.returncode == 130


def test_a_tape_that_has_a_writer(env):
    with tapehead.open("plain/zstd.tape", "a") as tape:
        tape.append(b"new")
        check("tapehead ls --json plain/zstd.tape", ['{"state": "writing", "frames": 15}'], env)
        check("echo more | tapehead append plain/zstd.tape --wait 0.05", ["status 1"], env)


def test_verify_on_a_cluster(env):
    need("dask")
    from distributed import LocalCluster

    from tapehead.interop.dask import verify_tapes

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        address = cluster.scheduler_address
        check(f"tapehead verify --json --scheduler {address} plain/torn.tape", ["status 3", '{"status": "torn"}'], env)
        report, error = verify_tapes(["plain/zstd.tape", "sources/pi.jsonl"], address)
    assert report.status == "intact" and isinstance(error, tapehead.NotATapeError)
