"""Whatever the file, export gives its bytes back."""

import gzip
import json
import lzma

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import tapehead
from tapehead.transcripts import SourceError, export, import_file, stream
from tests.transcripts import samples
from tests.transcripts.support import Desk

CLEAN = b'{"a":1}\n{"b":0.000009}\n{"c":"\xc3\xa9"}\n'
SAVED = {
    "clean": (CLEAN, []),
    "crlf": (CLEAN.replace(b"\n", b"\r\n"), []),
    "bom": (b"\xef\xbb\xbf" + CLEAN, []),
    "blank lines": (b"\n" + CLEAN + b"\r\n  \n", []),
    "bad lines": (b'{"a":1}\n{"b":\nnot json\n{"c":3}\n', [2, 3]),
    "a line of NUL": (b'{"a":1}\n' + bytes(500) + b'\n{"c":3}\n', [2]),
    "no last newline": (CLEAN[:-1], []),
    "cut inside a line": (CLEAN[:-4], [3]),
    "latin-1": (b'{"a":1}\n{"c":"\xe9"}\n', [2]),
    "values that are not objects": (b'42\n"x"\n[1]\nnull\n', []),
    "nested past any parser": (b"[" * 200_000 + b"\n", [1]),
    "empty": (b"", []),
    "only a bom": (b"\xef\xbb\xbf", []),
    "only a newline": (b"\n", []),
}


@pytest.mark.parametrize("name", SAVED)
def test_jsonl_as_people_save_it(desk, name):
    data, bad = SAVED[name]
    result = desk.load(data)
    assert desk.export() == data
    assert (result.format, list(desk.bad), result.bad_lines) == ("jsonl", bad, len(bad))
    assert len(desk.frames(internal=True)) == result.lines == len(data.splitlines())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_a_newline_ends_a_line(desk, encoding, end):
    records = [{"t": "a\u2028b"}, {"t": "a\u2029b"}, {"t": "a\x85b\u0a0a😀"}]
    data = "".join(json.dumps(record, ensure_ascii=False) + end for record in records).encode(encoding)
    desk.load(data)
    assert [frame.json() for frame in desk.frames(internal=True)] == records
    assert desk.export() == data


@given(st.binary(max_size=60), st.sampled_from([b"", b"\xff\xfe{\0", b"\xfe\xff", b'[{"role":"user","content":""},']))
def test_any_bytes_come_back(tmp_path_factory, data, start):
    desk = Desk(tmp_path_factory.mktemp("any"))
    desk.load(b" " + data if not start else start + data)
    assert desk.export() == desk.source.read_bytes()
    size = desk.tape.stat().st_size
    assert desk.load(desk.source.read_bytes()).added == 0
    assert desk.tape.stat().st_size == size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_and_characters_that_span_blocks(desk, encoding):
    data = samples.jsonl({"t": "😀é" * n} for n in (1, 100_000, 3, 70_001)).decode().encode(encoding)
    assert desk.load(data).added == 4
    assert desk.export() == data


PACKERS = {"gzip": gzip.compress, "zstd": zstandard.compress}


@pytest.mark.parametrize("codec", PACKERS)
def test_compressed_sources_are_known_by_content(desk, codec):
    pack, data = PACKERS[codec], samples.jsonl(samples.CODEX * 400)
    assert desk.load(pack(data[:1000]) + pack(data[1000:])).format == "codex"
    assert desk.export() == data
    assert desk.load(data).added == 0


@pytest.mark.parametrize("codec", PACKERS)
def test_a_compressed_source_cut_short_is_no_rewrite(desk, codec):
    data = samples.jsonl(samples.talk(3000))
    desk.load(data)
    with pytest.raises(SourceError, match=f"{codec}.*cut short"):
        desk.load(PACKERS[codec](data)[:-20])
    assert desk.export() == data


def test_other_archives_and_tapes_are_named(desk, tmp_path):
    with pytest.raises(SourceError, match="xz"):
        desk.load(lzma.compress(CLEAN))
    assert not desk.tape.exists()
    desk.load(CLEAN)
    with pytest.raises(SourceError, match="is a tape already"):
        import_file(desk.tape, tmp_path / "second.tape")


def test_a_line_past_the_limit_is_refused_and_earlier_ones_stay(desk, monkeypatch):
    monkeypatch.setattr(stream, "FRAME_SIZE_MAX", 1 << 20)
    with pytest.raises(SourceError, match="line 4 is longer than"):
        desk.load(CLEAN + b"x" * (2 << 20) + b"\n")
    assert desk.export() == CLEAN


def test_a_tape_from_the_api_exports_a_payload_a_line(tmp_path):
    with tapehead.open(tmp_path / "t", "a") as tape:
        tape.append_json({"a": 1}, time=10)
        tape.append(b"text", kind="session.message", time=20)
        assert b"".join(export(tape)) == b'{"a":1}\ntext\n'
        assert b"".join(export(tape, since=15)) == b"text\n"
        assert b"".join(export(tape, kinds="event")) == b'{"a":1}\n'


def test_appended_frames_follow_the_source_on_lines_of_their_own(desk):
    desk.load(CLEAN[:-1])
    with tapehead.open(desk.tape, "a") as tape:
        tape.append(b"{}")
    assert desk.export() == CLEAN + b"{}\n"


def test_a_tape_that_was_not_imported_is_left_alone(desk):
    with tapehead.open(desk.tape, "a") as tape:
        tape.append(b"mine")
    with pytest.raises(SourceError, match="not imported"):
        desk.load(CLEAN)
    assert [frame.data for frame in desk.frames(internal=True)] == [b"mine"]


def test_records_keep_their_own_times(desk):
    records = [{"n": 0}, {"ts": 1_700_000_000}, {"time": 5}, {"timestamp": 1_700_000_001_500}]
    desk.load(samples.jsonl([*records, {"created_at": "2020-01-01T01:00:00+01:00"}, {"timestamp": "soon"}]))
    assert [frame.time for frame in desk.frames()] == [1_700_000_000] * 3 + [1_700_000_001.5] + [1_577_836_800] * 2


@pytest.mark.parametrize("codec", PACKERS)
def test_a_compressed_source_is_named_as_cut_short_wherever_the_cut_is(desk, codec):
    first = PACKERS[codec](b'{"a":1}\n')
    packed = first + PACKERS[codec](b'{"b":2}\n' * 20)
    for size in {*range(4, len(packed))} - {len(first)}:
        # One byte of a second gzip member cannot be told from junk after the first.
        cause = "Not a gzipped file" if (codec, size) == ("gzip", len(first) + 1) else "cut short"
        with pytest.raises(SourceError, match=cause):
            desk.load(packed[:size])
