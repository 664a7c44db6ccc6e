import json
import sys
from pathlib import Path

from bench import recall, store


def test_the_recall_benchmark_reads_a_locomo_file(capsys, monkeypatch):
    turns = [
        {"speaker": "A", "dia_id": "D1:1", "text": "I adopted a greyhound"},
        {"speaker": "B", "dia_id": "D1:2", "text": "Lovely"},
    ]
    questions = [
        {"question": "Who has a greyhound?", "evidence": ["D1:1; D9:9"], "category": 1},
        {"question": "Which pet?", "evidence": ["D1:1"], "category": 2},
        {"question": "No evidence?", "evidence": [], "category": 5},
    ]
    conversation = {"speaker_a": "A", "session_1_date_time": "1 May", "session_1": turns}
    Path("locomo.json").write_text(json.dumps([{"conversation": conversation, "qa": questions}]))
    monkeypatch.setattr(sys, "argv", ["recall", "locomo.json", "--model", "none"])
    monkeypatch.setattr(recall, "command_seconds", lambda *_: (1, 1))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    recall.main()
    shown = capsys.readouterr().out
    assert "| all (2) | category 1 (1) | category 2 (1) |" in shown
    assert "| tapehead, words | 0.50 | 1.00 | 0.00 |" in shown


def test_the_size_of_a_store_counts_its_index_and_each_turn():
    def line(number):
        message = {"role": "user", "content": f"Step {number}"}
        return json.dumps({"type": "user", "sessionId": "a", "uuid": str(number), "message": message}) + "\n"

    (source := Path("a.jsonl")).write_text("".join(map(line, range(6))))
    tapes, index, whole = store.sizes([source], None)
    assert tapes > 0 and index > 0 and whole >= tapes + index
    assert store.sizes([source], 2)[0] > tapes
