"""One file and one registration make a format."""

import json
import os
import subprocess
import sys

import pytest

from tapehead.transcripts import FORMATS, Format, register
from tests.transcripts import samples
from tests.transcripts.formats import toy

GAME = [
    {"toy": "start", "game": "game-7", "room": "/attic"},
    {"toy": "human", "says": "Paint the lighthouse.<psst>the battery is low</psst>"},
    {"toy": "does", "ticket": "a", "tool": "paint", "to": "/attic/lighthouse.svg"},
    {"toy": "did", "ticket": "a", "says": "painted"},
    {"toy": "does", "ticket": "b", "tool": "wind", "to": "spin lamp"},
    {"toy": "did", "ticket": "b", "says": "OOPS the spring is broken"},
    {"toy": "robot", "says": "It is red now, but the lamp is stuck."},
]


def test_a_registered_format_gets_import_context_cat_recall_and_a_handover(tmp_path):
    def run(*args):
        env = os.environ | {"TAPEHEAD_HOME": str(tmp_path / "store")}
        done = subprocess.run(
            [sys.executable, toy.__file__, *args], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    (tmp_path / "play.jsonl").write_bytes(samples.jsonl(GAME))
    assert json.loads(run("import", "play.jsonl", "--into", "store", "--json"))["format"] == "toy"
    assert "|toy|" in run("import", "--help")

    messages = json.loads(run("context", "store/play.tape", "--json"))["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"] * 3
    shown = run("cat", "store/play.tape")
    assert "It is red now" in shown
    assert '"says"' not in shown

    assert "Paint the lighthouse." in run("recall", "lighthouse")
    assert "battery" not in run("recall", "lighthouse battery")

    handover = run("handover", "--session", "--session-id", "game-7")
    for text in ("/attic", "Paint the lighthouse.", "lighthouse.svg", "spin lamp: the spring is broken", "It is red"):
        assert text in handover


@pytest.mark.parametrize(
    ("name", "dialect"), [("codex", "openai"), ("jsonl", "openai"), ("raw", "openai"), ("a.b", "openai"), ("new", "")]
)
def test_a_format_that_would_clash_or_could_not_be_read_is_refused(name, dialect):
    before = list(FORMATS)
    with pytest.raises(ValueError, match="a format"):
        register(type("Bad", (Format,), {"name": name, "dialect": dialect})())
    assert before == FORMATS
