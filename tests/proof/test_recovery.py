import time

import pytest

import tapehead
from spec import reference_reader as reference
from tests.proof.recovering import IO_COUNTERS, read_to_recover

MIB = 2**20


@pytest.mark.skipif(not IO_COUNTERS.exists(), reason="needs Linux's count of the bytes read")
def test_recovery_reads_only_the_tail(tmp_path):
    assert 10_000 < read_to_recover(tmp_path / "a.tape", 30 * MIB, unsynced=10_000) < 2 * MIB


def test_an_append_syncs_first_once_64_mib_are_unsynced(tmp_path):
    with tapehead.open(tmp_path / "a.tape", "x", compression=None, sync_interval=None, parity=False) as tape:
        for _ in range(64):
            tape.append(bytes(MIB))
        assert tape.synced == 0
        tape.append(b"")
        assert tape.synced == 64
    (tmp_path / "a.tape").unlink()


def test_an_append_syncs_first_once_the_interval_has_passed(tmp_path):
    with tapehead.open(tmp_path / "a.tape", "x", sync_interval=0.01) as tape:
        tape.append(b"old")
        time.sleep(0.02)
        tape.append(b"new")
        assert tape.synced == 1


def spoil(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def voided_tape(path):
    """A kept frame, then a void that holds a whole chunk, then its repair. Returns the repair's offset and end."""
    with tapehead.open(path, "x", compression=None) as tape:
        tape.append(b"kept")
        torn = tape.size
        tape.append(b"torn")
        tape.append(b"voided")
        unclosed = tape.size
    path.write_bytes(path.read_bytes()[:unclosed])
    spoil(path, torn + 45)
    with pytest.warns(tapehead.VoidedFramesWarning, match="1 whole frame"):
        tapehead.recover(path)
    data = path.read_bytes()
    return unclosed, reference.header_at(data, unclosed, reference.read_label(data)[2]).end


def test_a_voided_frame_stays_voided_when_the_header_of_a_torn_repair_rots(tmp_path):
    path = tmp_path / "a.tape"
    repair, end = voided_tape(path)
    path.write_bytes(path.read_bytes()[: end - 5])
    with tapehead.open(path, "a") as tape:
        tape.append(b"after")
    spoil(path, repair + 3)
    with tapehead.open(path) as tape:
        assert [(f.seq, f.data) for f in tape.replay(on_damage=print)] == [(0, b"kept"), (2, b"after")]


def test_a_reader_is_told_of_a_void_even_if_its_repair_has_rotted(tmp_path):
    path = tmp_path / "a.tape"
    repair, _ = voided_tape(path)
    with tapehead.open(path, "a") as tape:
        tape.extend([b"after"] * 5)
    spoil(path, repair + 3)
    on_disk = path.read_bytes()
    path.write_bytes(on_disk[:repair])
    spoil(path, on_disk.index(b"kept") + 5 + 45)  # as the page cache had it, after a failed sync
    with tapehead.open(path) as reader:
        assert list(reader.payloads()) == [b"kept", b"torn", b"voided"]
        path.write_bytes(on_disk)
        with pytest.raises(tapehead.TapeRewoundError):
            reader.refresh()


def test_whole_frames_are_salvaged_from_a_void_that_damage_runs_into(tmp_path):
    path = tmp_path / "a.tape"
    voided_tape(path)
    spoil(path, path.read_bytes().index(b"kept"))
    report = tapehead.verify(path)
    assert (report.status, report.voided) == ("damaged", 1)
    with tapehead.open(tapehead.salvage(path, tmp_path / "b.tape", voids=True).voids_path) as copy:
        assert list(copy.payloads()) == [b"voided"]


def test_seals_reach_right_frames_that_only_a_destroyed_repair_vouched_for(tmp_path):
    """The one case in which ways of reading differ."""
    path = tmp_path / "a.tape"
    with tapehead.open(path, "x", compression=None, segment_size=1) as tape:
        for data in (b"rotten", b"sound", b"torn"):
            tape.append(data)
    repair = path.read_bytes().index(b"torn")
    path.write_bytes(path.read_bytes()[:repair])
    with tapehead.open(path, "a", segment_size=1) as tape:
        tape.append(b"after")
    spoil(path, path.read_bytes().index(b"rotten"))
    spoil(path, repair + 3)
    assert [damage.lost for damage in tapehead.verify(path).damage] == [range(3)]
    with tapehead.open(path) as tape:
        assert list(tape.payloads(on_damage=print)) == [b"after"]
        assert tape[1].data == b"sound"
