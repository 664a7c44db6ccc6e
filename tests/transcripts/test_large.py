"""Lines with very many values, or very deep ones."""

import json
import tracemalloc

import pytest

import tapehead
from tapehead.cli import main

ROWS = b"[%s]" % b",".join([b'{"a":1}'] * 500_000)
CALL = (
    b'{"type":"assistant","message":{"role":"assistant","content":'
    b'[{"type":"tool_use","id":"t","name":"f","input":{"rows":%s}}]},"timestamp":"2026-03-01T09:30:00Z"}\n'
)
LINES = {
    "a record": (b'{"rows":%s}\n' % ROWS, "jsonl", 0),
    "a list": (ROWS + b"\n", "jsonl", 0),
    "a list for a time": (b'{"time":%s}\n' % ROWS, "jsonl", 0),
    "keys": (b"{%s}\n" % b",".join(b'"k%d":[]' % n for n in range(200_000)), "jsonl", 0),
    "unfinished": (b'{"rows":%s' % ROWS[:-1], "jsonl", 1),
    "a call": (CALL % ROWS, "claude-code", 0),
    "a call with a mark and half an emoji": (b"\xef\xbb\xbf" + CALL % (rb'["\ud83d",%s]' % ROWS), "claude-code", 0),
}


@pytest.mark.parametrize("name", LINES)
def test_a_line_of_small_values_takes_a_few_times_its_size(desk, name):
    data, format, bad_lines = LINES[name]
    tracemalloc.start()
    try:
        result = desk.load(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(data) + (35 << 20) * bad_lines
    assert (result.format, result.bad_lines, desk.export() == data) == (format, bad_lines, True)
    assert format == "jsonl" or desk.frames()[0].time == 1772357400


def test_a_long_compaction_keeps_its_role(desk):
    record = {"type": "compacted", "payload": {"replacement_history": [{"a": 1}] * 60_000}}
    desk.load(json.dumps(record).encode() + b"\n")
    assert [frame.kind for frame in desk.frames()] == ["import.codex.compact"]


@pytest.mark.parametrize("depth", [600, 990, 100_000])
def test_deep_nesting_is_imported_found_and_exported(desk, depth):
    data = CALL % b"1" + CALL % (b'{"a":' * depth + b'"needle"' + b"}" * depth)
    desk.load(data)
    assert desk.export() == data
    assert main(["grep", "needle", str(desk.tape)]) == main(["grep", "--json", "needle", str(desk.tape)]) == 0
    assert tapehead.verify(desk.tape).frames == 2
