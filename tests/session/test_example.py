"""examples/agent.py, as its user runs it."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytest.importorskip("openai")

from tapehead.messages.dialects.base import MAY_HAVE_RUN
from tapehead.session import Session
from tapehead.session.loop import REFUSED
from tests.session.provider import Provider, Reply
from tests.session.speak import results, states

AGENT = Path(__file__).parents[2] / "examples" / "agent.py"
COMMANDS = ["echo one >> log; while [ ! -e go ]; do sleep 0.05; done", "echo two >> log; echo hi", "rm log"]


def script(lines):
    if any(line[0] == "result" for line in lines):
        return Reply("That is all.")
    return Reply("Three commands.", [(f"c{i}", "shell", {"command": c}) for i, c in enumerate(COMMANDS)])


def test_it_survives_no_answer_kill_9_and_ctrl_c(tmp_path):
    def start(*arguments):
        command = [sys.executable, AGENT, "--model", "m", "--base-url", f"{provider.url}/v1", *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = os.environ | {"OPENAI_API_KEY": "dummy", "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
        return subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **pipes)

    def now():
        with Session(tmp_path / "agent.tape", readonly=True) as s:
            return states(s)

    with Provider(script) as provider:
        out, err = start("Do three things.").communicate("")
        assert "Three commands." in out and "waiting for approval" in err
        assert now() == ["deferred", "requested", "requested"]

        with start() as agent:
            print("y", file=agent.stdin, flush=True)
            while not (tmp_path / "log").exists():
                assert agent.poll() is None
                time.sleep(0.01)
            agent.kill()
        (tmp_path / "go").touch()
        assert now() == ["dispatched", "not_run", "not_run"]

        with start() as agent:
            next(line for line in agent.stdout if "echo two" in line)
            agent.send_signal(signal.SIGINT)
            assert agent.wait() == 130
            assert "Traceback" not in agent.stderr.read()

        agent = start()
        out, _ = agent.communicate("y\nn\n")
    assert (agent.returncode, provider.refusals) == (0, [])
    assert "That is all." in out
    assert (tmp_path / "log").read_text() == "one\ntwo\n"
    assert results(provider.requests[-1]["messages"]) == [MAY_HAVE_RUN, "hi\n[exit status 0]", REFUSED]
