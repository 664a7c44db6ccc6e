"""Imported transcripts as sessions."""

import base64
import json
import random
import tracemalloc

import pytest

from tapehead.messages.context import Conversation
from tapehead.session import CallStateError, Session, frames, loading
from tapehead.transcripts import import_file
from tests.messages import rules
from tests.session.speak import assistant, result, states, user


def codex(path, *records):
    source = path.with_suffix(".jsonl")
    with open(source, "w") as file:
        for kind, payload in [("session_meta", {"id": "s", "base_instructions": {"text": "Be brief."}}), *records]:
            print(json.dumps({"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}), file=file)
    import_file(source, path)


def item(message):
    return "response_item", {"type": "message"} | message


def test_an_imported_call_never_runs_and_a_result_may_come_first(path):
    a, b = assistant("responses", None, "ab")
    codex(path, *map(item, [user("go"), result("responses", "a", "early"), user("so"), a, user("and"), b]))
    with Session(path) as s:
        assert states(s) == ["returned", "unknown"] and s.mend() is None
        with pytest.raises(CallStateError):
            s.dispatch("b")
        assert s.cuts() == [1, 5, 6]  # none between the result and its call


def test_a_sources_compactions_cost_one_record(path):
    data = base64.b64encode(random.Random(4).randbytes(75_000)).decode()
    kept = [item(user([{"type": "input_image", "image_url": data}]))[1]] * 10
    codex(path, *[("compacted", {"message": "", "replacement_history": kept})] * 30, item(user("next")))
    tracemalloc.start()
    try:
        with Session(path, readonly=True) as s:
            context = s.context()
        assert tracemalloc.get_traced_memory()[1] < 6 * 10 * len(data)
    finally:
        tracemalloc.stop()
    assert (context.system, context.messages[:-1]) == ("Be brief.", kept)


def test_real_transcripts_open_as_they_read_from_the_front_and_go_on(transcripts, tmp_path):
    sources = [*(transcripts / "pi").iterdir(), *(transcripts / "codex").iterdir()]
    sources += sorted((transcripts / "claude-code").iterdir(), key=lambda source: source.stat().st_size)[-3:]
    for index, source in enumerate(sources):
        import_file(source, path := tmp_path / f"{index}.tape")
        with Session(path) as s:
            front = Conversation()
            for seq, event in frames.forward(s.tape, [range(len(s.tape))], None):
                front.apply(seq, event)
            assert front.context([]) == s.context()
            for at in range(0, len(s.tape), len(s.tape) // 5):
                rules.check(s.dialect, s.context(at=at).messages)
            s.compact(user("summary"), s.cuts()[len(s.cuts()) // 2])
            s.add(user("go on"))
            rules.check(s.dialect, s.context().messages)
            assert loading.load(s.tape, len(s.tape), None).context([]) == s.context()
