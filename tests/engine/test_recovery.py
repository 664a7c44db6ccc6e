import os
import pickle

import pytest

import tapehead
from tapehead.engine.headers import Header
from tapehead.engine.scan.judge import Evidence, Verdict, decide
from tapehead.format.seal import Place
from tests.engine.helpers import count_reads, flip, numbered, payloads


def header(type, first, synced):
    return Header(offset=900, end=999, type=type, epoch=0, first=first, synced=synced, checksum=0, salt=0)


@pytest.mark.parametrize(
    ("evidence", "verdict"),
    [
        pytest.param(Evidence(header(4, 7, 100), 100), Verdict.VOID, id="a repair of just this void"),
        pytest.param(Evidence(header(4, 9, 300), 300), Verdict.DAMAGE, id="a repair of a later void"),
        pytest.param(Evidence(header(1, 9, 900), 900), Verdict.DAMAGE, id="a clear chunk"),
        pytest.param(Evidence(None, 0), Verdict.TORN, id="no header"),
        pytest.param(Evidence(None, 100), Verdict.TORN, id="vouched up to the fault"),
        pytest.param(Evidence(None, 101), Verdict.DAMAGE_THEN_TORN, id="vouched past the fault"),
    ],
)
def test_each_row_of_the_verdict_table(evidence, verdict):
    assert decide(Place(100, 7), evidence) is verdict


@pytest.mark.parametrize("compression", ["zstd", None])
def test_a_tape_cut_at_any_byte_of_its_last_chunk(path, compression):
    with tapehead.open(path, "x", compression=compression) as tape:
        tape.extend([b"one", b"two"])
        start = tape.size
        tape.append(b"three, which ends in a repair's first bytes \4\0")
        whole = path.read_bytes()
    for cut in range(start + 1, len(whole)):
        path.write_bytes(whole[:cut])
        report = tapehead.verify(path)
        assert (report.status, report.frames, report.torn) == ("torn", 2, tapehead.Torn(start, cut, 0))
        with tapehead.open(path, "a", compression=compression) as tape:
            assert tape.append(b"next") == 3
            assert (tape[2].kind, tape[2].json()) == ("tape.repair", {"offset": start, "end": cut, "frames": 0})
        assert payloads(path) == [b"one", b"two", b"next"]
        assert path.read_bytes().startswith(whole[:cut])
        report = tapehead.verify(path)
        assert (report.status, report.frames, report.repairs) == ("intact", 4, 1)


def test_a_tape_cut_between_chunks_is_unclosed_and_gets_no_repair(record, path):
    record([b"a"])
    os.truncate(path, path.stat().st_size - 41)
    assert (tapehead.verify(path).status, tapehead.verify(path).closed) == ("intact", False)
    report = tapehead.recover(path)
    assert (report.repaired, report.frames, report.closed) == (False, 1, True)


def test_whole_chunks_after_an_unsynced_hole_are_voided_and_can_be_salvaged(path):
    with tapehead.open(path, "x", compression=None, sync_interval=None) as tape:
        for data in (b"kept", b"hole", b"stray 1", b"stray 2"):
            tape.append(data)
        crashed = path.read_bytes().replace(b"hole", bytes(4))
    path.write_bytes(crashed)
    assert tapehead.verify(path).torn.frames == 2
    assert tapehead.recover(path).repaired
    assert payloads(path) == [b"kept"]
    result = tapehead.salvage(path, path.with_name("new.tape"), voids=True)
    assert payloads(result.voids_path) == [b"stray 1", b"stray 2"]
    assert payloads(result.path, internal=True) == payloads(path, internal=True)


def test_recover_reads_only_a_long_tape_s_end_and_says_so(record, path, monkeypatch):
    record(numbered(12_000, 2000), compression=None, durability="buffered")
    size = record([b"cut short"]).stat().st_size
    os.truncate(path, size - 45)
    flip(path, 5000)
    reads = count_reads(monkeypatch)
    monkeypatch.setattr("tapehead.engine.scan.parser.scan_ahead", None)  # its reads would go uncounted
    report = tapehead.recover(path)
    assert sum(reads) < size / 4
    assert (report.repaired, report.status, report.frames, report.repairs) == (True, "intact", 12_001, 1)
    assert size - 2**21 < report.checked_from < size - 2**20 + 1000
    monkeypatch.undo()
    whole = tapehead.verify(path)
    assert (whole.status, whole.checked_from) == ("damaged", 0)


def test_recover_makes_no_tape(path):
    with pytest.raises(FileNotFoundError):
        tapehead.recover(path)
    assert not path.exists()


def test_an_unfinished_chunk_is_torn_only_once_its_writer_is_gone(path):
    with pytest.raises(tapehead.WriterFailedError), tapehead.open(path, "x") as tape:
        tape.append(b"a" * 100)
        os.truncate(path, tape.size - 3)
        live, cut = tapehead.verify(path), path.read_bytes()
    assert (live.status, live.writing) == ("intact", True)
    path.write_bytes(cut)
    assert tapehead.verify(path).status == "torn"


def test_an_early_flipped_bit_costs_one_segment_and_voids_nothing(record, path):
    data = numbered(10_000, 40)
    record(data, segment_size=8192, durability="buffered")
    with tapehead.open(path) as tape:
        hit = list(tape.segments())[2]
    flip(path, hit.end - 100)
    (damage,) = tapehead.verify(path).damage
    assert hit.first <= damage.lost.start < damage.lost.stop <= hit.stop
    with tapehead.open(path, "a") as tape:
        assert (tape.append(b"new"), tape.repaired) == (10_000, False)
        errors = []
        frames = [(frame.seq, frame.data) for frame in tape.replay(on_damage=errors.append)]
        assert frames == [(seq, item) for seq, item in enumerate([*data, b"new"]) if seq not in damage.lost]
        assert [(error.lost, error.offset) for error in errors] == [(damage.lost, damage.offset)]
        with pytest.raises(tapehead.DamagedTapeError, match=r"run\.tape: frames \d+-\d+ are damaged.*salvage"):
            tape[damage.lost.start]
    copy = pickle.loads(pickle.dumps(errors[0]))
    assert (str(copy), copy.lost, copy.path) == (str(errors[0]), damage.lost, str(path))


def test_damaged_seals_cost_no_frame(record, path):
    data = numbered(400, 40)
    record(data, segment_size=1000)
    with tapehead.open(path) as tape:
        seals = [segment.end for segment in tape.segments() if segment.kinds]
    for offset in seals[3::4]:
        flip(path, offset + 50)
    assert tapehead.verify(path).status == "damaged"
    with tapehead.open(path) as tape:
        assert [tape[seq].data for seq in range(400)] == data == list(tape.payloads(kinds="event"))
        assert list(tape.payloads(reverse=True)) == data[::-1]


@pytest.mark.parametrize("offset", [0, 9, 12, 20, 43])
def test_a_damaged_label_points_to_salvage(record, path, offset):
    flip(record([b"a", b"b"]), offset)
    with pytest.raises(tapehead.DamagedTapeError, match="salvage"):
        tapehead.open(path)
    assert tapehead.verify(path).status == "damaged"
    assert payloads(tapehead.salvage(path, path.with_name("new.tape")).path) == [b"a", b"b"]
