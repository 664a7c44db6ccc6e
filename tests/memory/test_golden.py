"""Tapes that format version 1 wrote. They never change, and every release must read them alike."""

import json
import shutil
from pathlib import Path

import pytest

import tapehead
from tapehead.memory import frames, index
from tapehead.memory.home import MEMORIES
from tests.memory.samples import claude, user

GOLDEN = Path(__file__).resolve().parents[2] / "spec" / "golden" / "memory"
TAPES = sorted(GOLDEN.glob("*.tape"))


def test_every_kind_has_a_golden_frame():
    kinds = {frame["kind"] for path in TAPES for frame in expected(path)["frames"]}
    assert kinds >= frames.TYPES.keys()


def expected(path):
    return json.loads(path.with_suffix(".json").read_bytes())


@pytest.mark.parametrize("path", TAPES, ids=lambda path: path.stem)
def test_it_reads_as_expected(memory, store, warnings, path):
    wanted = expected(path)
    with tapehead.open(path) as tape:
        assert [{"seq": f.seq, "time": f.time, "kind": f.kind, "data": f.json()} for f in tape] == wanted["frames"]
    (store / MEMORIES).parent.mkdir(parents=True)
    shutil.copy(path, store / MEMORIES)

    def state(items):
        return [{key: value for key, value in item.to_json().items() if key != "source"} for item in items]

    found = memory.handover(since=0)
    assert state(found.decisions + found.fixes + found.rest) == wanted["standing"]
    assert state(memory.archived()) == wanted["archived"]
    assert len(warnings) == 2 * wanted["invalid"]
    assert (index.use(memory._home, index.Index.model, renew=False) or None) == wanted["model"]
    for name, session in wanted["links"].items():
        memory.keep(claude(name.removesuffix(".tape"), user("walrus")))
        assert [item.session for item in memory.recall("walrus", semantic=False)] == [session]


def test_today_writes_the_same_payloads(tmp_path):
    with tapehead.open(GOLDEN / "memories.tape") as golden, tapehead.open(tmp_path / "new.tape", "x") as new:
        for frame in golden:
            frames.append(new, frames.decode(frame))
        assert [(frame.kind, frame.data) for frame in new] == [(frame.kind, frame.data) for frame in golden]
