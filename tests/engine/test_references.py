"""What a large frame repeats is stored once, and every layer still sees whole frames."""

import base64
import os
import random
import subprocess

import pytest

import tapehead
from spec import reference_reader as reference
from tapehead.engine import dedup
from tapehead.format import references
from tests.engine.helpers import count_reads, flip, numbered, payloads

KIB = 1024


def image(seed, size=200 * KIB):
    return base64.b64encode(random.Random(seed).randbytes(size))


def compactions(count=4):
    """Each image alone, and then with all those before it."""
    images = [image(seed) for seed in range(count)]
    return [each for i in range(count) for each in (b"turn %d" % i, images[i], b'","'.join(images[: i + 1]) + b"]")]


def chunks(path):
    data = path.read_bytes()
    _, start, salt = reference.read_label(data)
    return [h for h in reference.headers_after(data, start - 1, salt) if h.type == reference.DATA]


def with_references(path):
    return [h for h in chunks(path) if h.flags & reference.CODEC == reference.REFERENCES]


def lost(path):
    return [number for damage in tapehead.verify(path).damage for number in damage.lost]


@pytest.mark.parametrize("reopens", [False, True])
@pytest.mark.parametrize("options", [{}, {"durability": "buffered"}, {"compression": None, "dedup": True}], ids=str)
def test_each_image_is_stored_once(record, path, options, reopens):
    frames = compactions()
    for part in [[frame] for frame in frames] if reopens else [frames]:
        record(part, **options)
    assert path.stat().st_size < 4 * (len(image(0)) if "dedup" in options else 200 * KIB) * 1.1
    with tapehead.open(path) as tape:
        assert list(tape.payloads()) == list(tape.payloads(reverse=True))[::-1] == frames
        assert [tape[number].data for number in range(len(tape))] == frames
        assert b"".join(part.data for part in tape.columns()) == b"".join(frames)
    assert [data for *_, data in reference.Tape(path.read_bytes()).frames] == frames


def test_an_image_twice_in_one_frame_and_then_again(record, path):
    large = image(0, 400 * KIB)
    frames = [b'{"a":"%s","b":"%s"}' % (large, large), b"again " + large]
    record(frames[:1])
    record(frames[1:])
    assert path.stat().st_size < 440 * KIB and len(with_references(path)) == 2
    assert payloads(path) == frames


def test_a_batch_keeps_its_kinds_and_times(record, path):
    record([image(0)])
    frames = [(b"before", "a", 5.0), (image(0), "b", 3.0), (b"after", "b", 4.0)]
    with tapehead.open(path, "a", segment_size=1) as tape:
        with tape.batch() as batch:
            for data, kind, time in frames:
                batch.append(data, kind=kind, time=time)
        assert [(frame.data, frame.kind, frame.time) for frame in tape[1:]] == frames
        assert [frame.seq for frame in tape.replay(kinds="b", until=3.5)] == [2]
    assert [(h.first, h.count) for h in with_references(path)] == [(1, 3)]


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        pytest.param([image(seed) for seed in range(3)], {}, id="no repeats"),
        pytest.param([bytes(2**20)] * 3, {}, id="zeros"),
        pytest.param([image(0, 15 * KIB) * 40], {}, id="a short period"),
        pytest.param([image(0, 40 * KIB)] * 3, {}, id="within the window"),
        pytest.param([image(0, 40 * KIB) * 2], {}, id="twice within the window"),
        pytest.param([image(0, 9 * KIB) + image(seed) for seed in (1, 2, 3)], {}, id="a small share"),
        pytest.param(compactions(2), {"dedup": False}, id="turned off"),
        pytest.param(compactions(2), {"compression": None}, id="uncompressed"),
    ],
)
def test_no_reference_without_a_clear_gain(record, path, frames, options):
    record(frames, **options)
    assert not with_references(path) and payloads(path) == frames


def test_dedup_is_a_bool(path):
    with pytest.raises(TypeError, match="dedup must be"):
        tapehead.open(path, "a", dedup="no")


def test_small_frames_never_have_the_tape_read(record, path, monkeypatch):
    record(compactions())
    record(numbered(300, 1000))
    reads = count_reads(monkeypatch)
    with tapehead.open(path, "a") as tape:
        reads.clear()
        tape.extend(numbered(100, 1000))
        assert sum(reads) < KIB
        tape.append(image(0))
        assert sum(reads) > 200 * KIB


def test_no_source_is_read_for_a_frame_that_zstd_makes_small(path, monkeypatch):
    text = " ".join(random.Random(0).choices(["read", "write", "test", "run"], k=12_000)).encode()
    reads = count_reads(monkeypatch)
    with tapehead.open(path, "x") as tape:
        tape.extend([text, image(0)])
        reads.clear()
        tape.append(text)
        assert sum(reads) < KIB


def test_text_that_was_stored_in_little_space_is_not_compressed_twice(record, monkeypatch):
    text = " ".join(random.Random(0).choices(["read", "write", "test", "run"], k=12_000)).encode()
    monkeypatch.setattr(dedup, "one_shot_compressor", None)
    record([text, text, image(0), text])


@pytest.mark.parametrize("reopens", [False, True])
def test_a_copy_that_zstd_made_small_does_not_hide_a_later_repeat(record, path, reopens):
    frames = [image(0, 40 * KIB)] * 2 + [image(1), image(0, 40 * KIB)]
    for part in [frames[:3], frames[3:]] if reopens else [frames]:
        record(part)
    assert [h.first for h in with_references(path)] == [3] and payloads(path) == frames


@pytest.mark.parametrize("alphabet", [b"01", b"0123456789", b"ACGT", bytes(range(256))], ids=len)
def test_a_repeat_is_found_wherever_it_starts(record, path, alphabet):
    data = bytes(random.Random(0).choices(alphabet, k=400 * KIB))
    frames = [data, data[1:], data[4321:]]
    record(frames)
    assert len(with_references(path)) == 2 and payloads(path) == frames


def test_a_source_in_use_is_found_beyond_the_recent_part(record, path, monkeypatch):
    record([image(0), image(1), image(2), image(0)])
    monkeypatch.setattr(dedup, "_RECENT_SIZE", 1)
    record([image(0), image(1)])
    assert [h.first for h in with_references(path)] == [3, 4]


def test_the_table_forgets_the_oldest_pieces(record, path, monkeypatch):
    monkeypatch.setattr(dedup, "_PIECES_MAX", 100)
    record([*map(image, range(6)), image(5), image(0)])
    assert [h.first for h in with_references(path)] == [6]


def test_a_writer_keeps_within_the_cost_that_readers_allow(record, path, monkeypatch):
    monkeypatch.setattr(references, "cost_max", lambda raw: 600 * KIB)
    frames = compactions(3)
    record(frames)
    assert with_references(path) and payloads(path) == frames


def test_a_get_reads_only_its_sources(record, path, monkeypatch):
    record([*map(image, range(12)), image(3), *map(image, range(20, 24))])
    with tapehead.open(path) as tape:
        reads = count_reads(monkeypatch)
        assert tape[12].data == image(3)
        assert sum(reads) < 220 * KIB


def test_a_damaged_source_costs_its_frames_until_it_is_restored(record, path, tmp_path):
    frames = compactions(3)
    record(frames)
    offset = next(h.offset + 5000 for h in chunks(path) if h.first == 4)
    with tapehead.open(path) as tape:
        flip(path, offset)
        assert lost(path) == [4, 5, 8]
        with pytest.raises(tapehead.DamagedTapeError, match="frame 8 is damaged"):
            tape[8]
        assert tapehead.salvage(path, tmp_path / "new.tape").lost == [range(4, 6), range(8, 9)]
        assert payloads(tmp_path / "new.tape") == [frames[i] for i in (0, 1, 2, 3, 6, 7)]
        record([image(1)])  # stored again
        assert lost(path) == [4, 5, 8]
        flip(path, offset)
        assert tape[8].data == frames[8]
    assert payloads(path) == [*frames, image(1)]


@pytest.mark.parametrize("within", [3, 5000], ids=["header", "body"])
@pytest.mark.parametrize("parity", [True, False])
def test_the_error_says_whether_healing_the_source_would_help(record, path, tmp_path, parity, within):
    frames = compactions(3)
    (tmp_path / "copy.tape").write_bytes(record(frames, parity=parity).read_bytes())
    flip(path, next(h.offset + within for h in chunks(path) if h.first == 4))
    with tapehead.open(path) as tape:
        with pytest.raises(tapehead.DamagedTapeError) as caught:
            tape[8]
        assert ("tapehead heal" in caught.value.hint) == parity
        assert tapehead.heal(path, copies=[] if parity else [tmp_path / "copy.tape"]).status == "done"
        assert list(tape.payloads()) == frames


def test_frames_in_a_void_are_no_source_and_can_be_salvaged(record, path, tmp_path):
    record([b"kept"])
    with tapehead.open(path, "a", sync_interval=None, parity=False) as tape:
        torn = tape.size
        tape.extend([image(9), image(0), image(0) + b"!"])
        unsynced = path.read_bytes()
    path.write_bytes(unsynced)
    flip(path, torn + 100)
    with pytest.warns(tapehead.VoidedFramesWarning):
        record([image(0)])
    assert [h.offset < len(unsynced) for h in with_references(path)] == [True]
    assert payloads(tapehead.salvage(path, tmp_path / "new.tape", voids=True).voids_path) == [image(0), image(0) + b"!"]


@pytest.mark.parametrize("does", ["raise", "append", "close"])
def test_what_a_signal_handler_does_during_the_search(path, monkeypatch, does):
    def interrupted(*given, real=references.encode):
        monkeypatch.undo()
        if does == "raise":
            raise KeyboardInterrupt
        tape.append(image(0) + b"handler") if does == "append" else tape.close()
        return real(*given)

    with tapehead.open(path, "a", durability="buffered") as tape:
        tape.extend([image(0), b"small"])
        monkeypatch.setattr(references, "encode", interrupted)
        if does == "append":
            assert tape.append(image(0)) == 3
        else:
            with pytest.raises(KeyboardInterrupt if does == "raise" else ValueError):
                tape.append(image(0))
    assert payloads(path) == [image(0), b"small", *[image(0) + b"handler", image(0)] * (does == "append")]
    assert tapehead.verify(path).status == "intact"


def test_scrub_fork_arrow_and_a_url_see_whole_frames(path, tmp_path):
    from tapehead.scrub import scrub
    from tapehead.session import Session

    text = (image(0) + b" hunter2hunter2 " + image(1)).decode()
    with Session(path, "openai") as session:
        for turn in range(3):
            session.add({"role": "user", "content": f"{turn} {text}"})
        session.fork(tmp_path / "fork.tape")
    frames = payloads(path)
    assert len(with_references(path)) == len(with_references(tmp_path / "fork.tape")) == 2
    assert payloads(tmp_path / "fork.tape") == frames
    assert scrub(path, ["hunter2hunter2"]).removed == 3
    assert len(with_references(path)) == 2 and not any(b"hunter2" in data for data in payloads(path))

    pytest.importorskip("fsspec")
    assert payloads(f"file://{tmp_path}/fork.tape") == frames
    pytest.importorskip("pyarrow")
    from tapehead.query.arrow import scan

    assert scan(tmp_path / "fork.tape").read_all()["data"].to_pylist() == frames


RELEASE_1 = """
import sys, tapehead
for step in sys.argv[2:]:
    try:
        with tapehead.open(sys.argv[1], "a" if step == "append" else "r") as tape:
            print(tape.append(b"old") if step == "append" else len(list(tape)) if step == "all" else tape[-1].seq)
    except tapehead.UnsupportedVersionError:
        print("newer")
"""


@pytest.mark.skipif("TAPEHEAD_RELEASE1" not in os.environ, reason="set TAPEHEAD_RELEASE1 to a Python with release 1")
def test_release_1_refuses_a_reference_and_may_append_after_one(record, path):
    def release_1(*steps):
        command = [os.environ["TAPEHEAD_RELEASE1"], "-c", RELEASE_1, path, *steps]
        return subprocess.check_output(command, cwd=path.parent, text=True).split()

    frames = [image(0), image(1), image(0)[: 60 * KIB], image(1), b"small"]
    record(frames[:2])
    assert release_1("all") == ["2"]
    record(frames[2:3])
    before = path.read_bytes()
    assert release_1("all", "last", "append") == ["newer"] * 3 and path.read_bytes() == before
    record(frames[3:])  # a seal now follows the references
    assert release_1("all", "last", "append", "last") == ["newer", "4", "5", "5"]
    record([image(0)])
    assert payloads(path) == [*frames, b"old", image(0)] and len(with_references(path)) == 3
