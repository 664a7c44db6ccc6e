"""With the real model, which the Hugging Face client downloads once."""

import shutil
import sys
from pathlib import Path

import pytest

from tapehead.memory import embedder
from tests.memory.conftest import texts
from tests.memory.samples import claude, user

pytest.importorskip("onnxruntime")
pytest.importorskip("tokenizers")
pytest.importorskip("huggingface_hub.constants")  # it reads HOME now, before the tests move it

NOTES = ["The automobile needs fresh tyres", "Invoices are due on Friday", "Bake the loaf for an hour"]
QUERY = "car wheels"


@pytest.fixture(scope="module", autouse=True)
def snapshot():
    try:
        return Path(embedder._fetch(embedder.DEFAULT_MODEL, "tokenizer.json", True)).parent
    except embedder.ModelError as error:
        pytest.skip(str(error))


@pytest.fixture
def memory(memory):
    for text in NOTES:
        memory.remember(text)
    assert memory.recall(QUERY) == []
    assert "3 missing, 0 stale, 0 from another model" in health(memory)
    return memory


def health(memory):
    return dict(memory.work().jobs)["embedding-health"]


def test_a_paraphrase_is_found_and_nonsense_is_not(memory):
    assert texts(memory.recall(QUERY)) == NOTES[:1]
    assert memory.recall(QUERY, semantic=False) == memory.recall("quantum chromodynamics") == []


def test_what_is_new_or_rebuilt_needs_no_worker(memory, store, warnings):
    memory.remember("The puppy barks at night")
    before = memory.recall("noisy dog"), memory.recall("bread invoices")
    shutil.rmtree(store / "index")
    assert (memory.recall("noisy dog"), memory.recall("bread invoices"), warnings) == (*before, [])
    assert (texts(before[0]), sorted(texts(before[1]))) == (["The puppy barks at night"], sorted(NOTES[1:]))


def test_archived_memories_stay_out(memory):
    memory.archive(older_than=0)
    assert memory.recall(QUERY) == []


def test_stale_and_foreign_vectors_are_renewed(memory, snapshot, tmp_path):
    tape = Path(memory.keep(claude("s1", user("Feed the walrus"))))
    health(memory)
    tape.unlink()
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "model.onnx").symlink_to(snapshot / "onnx" / "model.onnx")
    (folder / "tokenizer.json").write_bytes((snapshot / "tokenizer.json").read_bytes() + b"\n")
    memory.set_model(folder)
    assert health(memory) == f"{folder}: 0 missing, 1 stale, 3 from another model; all renewed"
    assert health(memory) == f"{folder}: 0 missing, 0 stale, 0 from another model"
    assert texts(memory.recall(QUERY)) == NOTES[:1]


def test_a_bad_model_is_refused_and_the_old_one_stays(cli, memory, tmp_path):
    for name in ("model.onnx", "tokenizer.json"):
        done = cli("worker", "--once", "--model", tmp_path)
        assert (done.status, done.err.count("\n"), str(tmp_path) in done.err) == (1, 1, True)
        (tmp_path / name).write_text("junk")
    assert "cannot be run" in cli("worker", "--once", "--model", tmp_path).err
    assert texts(memory.recall(QUERY)) == NOTES[:1]


def test_without_the_extra_recall_goes_by_words_and_says_so(memory, warnings, monkeypatch):
    embedder._loaded.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert texts(memory.recall("tyres")) == NOTES[:1]
    assert len(warnings) == 1 and "semantic" in warnings[0]
