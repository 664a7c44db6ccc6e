"""Real transcripts, against the counts in their truth.tsv."""

import csv

import zstandard

from tapehead.session import Session, history
from tests.messages import rules
from tests.transcripts.support import Desk


def test_every_file_in_truth(transcripts, tmp_path):
    with open(transcripts / "truth.tsv", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    tapes = packed = 0
    for index, row in enumerate(rows):
        desk, data, name = Desk(tmp_path, str(index)), (transcripts / row["file"]).read_bytes(), row["file"]
        result = desk.load(data)
        assert name.removeprefix("edge/").startswith(result.format), name
        assert desk.export() == data, name
        with Session(desk.tape, readonly=True) as session:
            context = session.context()
            found = {
                "bad_lines": result.bad_lines,
                "tool_calls": len(session.calls()),
                "tool_results": sum(item.type == "result" for item in history(desk.tape)),
                "unanswered_calls": len(session.calls(open=True)),
            }
        assert found == {column: int(row[column]) for column in found}, name
        if context.messages:
            rules.check(context.dialect, context.messages)
        size = desk.tape.stat().st_size
        assert (desk.load(data).added, desk.tape.stat().st_size) == (0, size), name
        if name.startswith(("claude-code/", "codex/", "pi/")):
            tapes, packed = tapes + size, packed + len(zstandard.compress(data, 1))
    assert tapes <= 1.4 * packed
