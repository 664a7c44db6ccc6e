import io

import tapehead
from tapehead.transcripts import append_lines


def test_each_line_becomes_a_frame_that_readers_see_at_once(tmp_path):
    with tapehead.open(tmp_path / "t.tape", "x", durability="buffered") as tape:
        tape.append(b"before")
        assert append_lines(tape, io.BytesIO(b"one\n\nlast"), kind="line") == range(1, 4)
        with tapehead.open(tape.path) as reader:
            assert list(reader.payloads(kinds="line")) == [b"one", b"", b"last"]
