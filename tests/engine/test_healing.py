import random
import shutil

import pytest

import tapehead
from spec import reference_reader as reference
from tests.engine.helpers import count_reads, flip, numbered, payloads

KIB = 1024


def write(path, frames, **options):
    with tapehead.open(path, "a", **options) as tape:
        for data in frames:
            tape.append(data)
    return path.read_bytes()


def chunks(data, sort=None):
    found = reference.headers_after(data, 0, reference.read_label(data)[2])
    return [h for h in found if sort in (None, h.type)]


def zero(path, offset, size):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(min(size, path.stat().st_size - offset)))


def covered(data):
    """The ranges that parity covers, joined. The reference reader checks each parity chunk against its bytes."""
    joined = []
    for h in chunks(data, reference.PARITY):
        parity = reference.Parity(h, reference.body_of(data, h))
        assert parity.restore(data) == {}
        for offset, end in parity.ranges:
            if joined and joined[-1][1] == offset:
                offset, _ = joined.pop()
            joined.append((offset, end))
    return joined


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "a.tape"


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy.tape"


# What a writer covers.


@pytest.mark.parametrize("durability", ["flush", "buffered"])
@pytest.mark.parametrize(("count", "size"), [(30, 300), (700, 2000), (1, 3_000_000)])
def test_one_opening_covers_the_whole_tape(tape, durability, count, size):
    data = write(tape, numbered(count, size), durability=durability, compression=None)
    *_, parity, mark = chunks(data)
    assert (parity.type, mark.type) == (reference.PARITY, reference.MARK)
    assert covered(data) == [(0, parity.offset)]
    assert sum(h.end - h.offset for h in chunks(data, reference.PARITY)) < len(data) * (0.07 if count == 30 else 0.03)


@pytest.mark.parametrize(("size", "has_parity"), [(4095, False), (4096, True)])
def test_parity_starts_at_4_kib(tape, copy, size, has_parity):
    overhead = len(write(copy, [bytes(4000)], compression=None, parity=False)) - 4000
    data = write(tape, [bytes(size - overhead)], compression=None)
    assert (len(data) > size) == bool(chunks(data, reference.PARITY)) == has_parity


def test_a_writer_that_opens_for_each_frame_leaves_8_kib_at_most(tape):
    for frame in numbered(60, 700):
        data = write(tape, [frame], compression=None)
        assert len(data) - max((end for _, end in covered(data)), default=0) <= 8 * KIB
    assert len(covered(data)) == 1 and len(chunks(data, reference.PARITY)) <= len(data) // (7 * KIB)
    assert write(tape, []) == data


def test_a_later_writer_covers_what_was_written_without_parity(tape):
    write(tape, numbered(20, 1000))
    bare = write(tape, numbered(600, 1000), parity=False)
    assert len(chunks(bare, reference.PARITY)) == 1 and write(tape, []) == bare
    data = write(tape, [b"more"])
    assert covered(data) == [(0, chunks(data, reference.PARITY)[-1].offset)]
    flip(tape, len(bare) // 2)
    assert tapehead.heal(tape).status == "done" and tape.read_bytes() == data


def test_a_writer_reads_a_bounded_stretch_to_cover_it(tape, monkeypatch):
    write(tape, [random.Random(0).randbytes(200 * KIB)] * 400, compression=None, parity=False)
    reads = count_reads(monkeypatch)
    with tapehead.open(tape, "a"):
        assert sum(reads) < 3.2 * tapehead.engine.healing.parity.REACH < tape.stat().st_size


def test_parity_leaves_out_damage_and_voids(tape):
    before = write(tape, numbered(30, 400), compression=None, parity=False)
    hit = chunks(before)[3]
    tape.write_bytes(before[: hit.offset + 60] + b"?" + before[hit.offset + 61 :] + b"torn" * 20)
    data = write(tape, [b"more"])
    parity = chunks(data, reference.PARITY)[0]
    assert covered(data) == [(0, hit.offset), (hit.end, len(before)), (len(before) + 80, parity.offset)]


def test_rot_under_a_live_writer_does_not_reach_its_parity(tape):
    with tapehead.open(tape, "x") as writer:
        for frame in (frames := numbered(40, 600)):
            writer.append(frame)
        flip(tape, 3000)
    assert tapehead.heal(tape) == tapehead.Healed(str(tape), "done", 1) and payloads(tape) == frames


def test_the_option_is_checked(tape):
    with pytest.raises(TypeError, match="parity must be True or False"):
        tapehead.open(tape, "x", parity="no")


# Healing from parity.


def test_statuses(tape):
    data = write(tape, numbered(40, 600))
    assert tapehead.heal(tape) == tapehead.Healed(str(tape), "unchanged")
    flip(tape, 5000)
    damaged = tape.read_bytes()
    assert tapehead.heal(tape, dry_run=True) == tapehead.Healed(str(tape), "done", 1)
    with tapehead.open(tape, "a"):
        assert tapehead.heal(tape).status == "locked"
    assert tape.read_bytes() == damaged
    assert tapehead.heal(tape).to_json() == {"path": str(tape), "status": "done", "bytes": 1, "unproven": []}
    assert tape.read_bytes() == data
    zero(tape, 3000, 3000)
    damaged, healed = tape.read_bytes(), tapehead.heal(tape)
    assert (healed.status, healed.bytes) == ("damaged", 0) and "Could not restore frames" in healed.problem
    assert tape.read_bytes() == damaged


@pytest.mark.parametrize("content", [b"", b'{"a": 1}\n' * 100])
def test_what_is_no_tape_is_left_alone(tape, content):
    tape.write_bytes(content)
    with pytest.raises(tapehead.NotATapeError):
        tapehead.heal(tape)
    assert tape.read_bytes() == content


def test_a_burst_over_each_of_several_parity_headers(tape):
    data = write(tape, numbered(1100, 1000), compression=None)
    for h in chunks(data, reference.PARITY)[:3]:
        zero(tape, h.offset - 500, 1000)
    assert tapehead.heal(tape).status == "done" and tape.read_bytes() == data


@pytest.mark.parametrize("offset", [20, 5000])
def test_errors_and_reports_advise_heal_only_where_it_helps(tape, copy, offset):
    for path, parity in ((tape, True), (copy, False)):
        write(path, numbered(40, 600), parity=parity)
        assert not tapehead.verify(path).healable
        flip(path, offset)
        for helps in (parity, False):
            with pytest.raises(tapehead.DamagedTapeError) as caught:
                payloads(path)
            assert ("tapehead heal" in caught.value.hint) == tapehead.verify(path).healable == helps
            zero(path, offset, 2000)


def test_references_come_back_with_their_source(tape):
    image = random.Random(0).randbytes(400 * KIB)
    frames = [*numbered(300, 1000), image, *numbered(300, 1000), b"again" + image]
    assert len(write(tape, frames)) < 2 * len(image)
    flip(tape, 300 * KIB)
    with tapehead.open(tape) as reader:
        with pytest.raises(tapehead.DamagedTapeError, match="tapehead heal"):
            reader[-1]
        assert tapehead.heal(tape).status == "done" and list(reader.payloads()) == frames


def test_an_open_reader_sees_healed_frames(tape):
    write(tape, frames := numbered(400, 600), segment_size=20_000)
    flip(tape, 50_000)
    with tapehead.open(tape) as reader:
        assert len(list(reader.payloads(reverse=True, on_damage=lambda _: None))) < len(frames)
        bookmark = reader.bookmark()
        tapehead.heal(tape)
        assert list(reader.payloads()) == list(reader.payloads(reverse=True))[::-1] == frames
        assert reader.refresh() == len(frames) and reader.holds(bookmark)


def test_recovery_heals_a_torn_tail_before_it_would_void_it(tape):
    data = write(tape, frames := numbered(40, 600))[:-41]  # without the mark, nothing says that these were synced
    tape.write_bytes(data)
    flip(tape, 2000)
    report = tapehead.verify(tape)
    assert report.status == "torn" and report.torn.frames > 30 and report.healable
    with tapehead.open(tape) as reader:
        assert not tapehead.recover(tape).repaired
        assert reader.refresh() == len(frames)
    assert payloads(tape) == frames and tape.read_bytes().startswith(data)


@pytest.mark.parametrize("harm", ["cut", "body", "body and mark"])
def test_a_torn_parity_chunk_is_no_loss_of_frames(tape, harm):
    data = write(tape, numbered(40, 600))
    tape.write_bytes(data[: {"cut": -100, "body": -41}.get(harm)])
    zero(tape, len(data) - 200, 100 if harm == "body" else 200)
    with tapehead.open(tape) as reader:
        assert reader.torn and len(reader) == 40 and not reader.may_have_lost()


@pytest.fixture
def voided(tape, copy, monkeypatch):
    """A tape whose void holds parity that could restore it, as release 1 leaves one. The copy is from before."""
    data = write(tape, numbered(40, 600), compression=None)[:-41]
    copy.write_bytes(data)
    tape.write_bytes(data)
    flip(tape, 9000)
    with monkeypatch.context() as patch, pytest.warns(tapehead.VoidedFramesWarning):
        patch.setattr(tapehead.engine.recovery, "heal_tail", lambda *_: 0)
        return write(tape, [b"after the void"] * 3, parity=False)


@pytest.mark.parametrize("repair_is_lost", [False, True])
def test_voided_frames_never_return(tape, copy, voided, repair_is_lost):
    if repair_is_lost:
        zero(tape, chunks(voided, reference.REPAIR)[0].offset, 40)
    before = tape.read_bytes()
    assert tapehead.heal(tape, copies=[copy]).bytes == 0 and tape.read_bytes() == before


def test_a_copy_restores_a_repair_and_nothing_in_its_void(tape, copy, voided):
    shutil.copyfile(tape, copy)
    repair = chunks(voided, reference.REPAIR)[0]
    zero(tape, repair.synced - 1000, repair.end + 10 - (repair.synced - 1000))
    assert tapehead.heal(tape, copies=[copy]).status == "done"
    assert tape.read_bytes() == voided[: repair.synced] + bytes(repair.offset - repair.synced) + voided[repair.offset :]


def test_a_copy_that_voided_frames_of_the_tape_has_diverged(tape, copy, voided):
    before = copy.read_bytes()
    assert "has diverged" in tapehead.heal(copy, copies=[tape]).problem and copy.read_bytes() == before


# Healing from copies.


@pytest.mark.parametrize("parity", [True, False])
@pytest.mark.parametrize("durability", ["flush", "buffered"])
def test_two_damaged_copies_heal_each_other(tape, copy, parity, durability):
    data = write(tape, numbered(100, 600), parity=parity, durability=durability)
    shutil.copyfile(tape, copy)
    zero(tape, 0, 4096)
    zero(tape, 20_000, 2000)
    zero(copy, 9000, 4096)
    for one, other in ((tape, copy), (copy, tape)):
        healed = tapehead.heal(one, copies=[other])
        assert healed.status == "done" and one.read_bytes() == data
        assert not (parity and healed.unproven)


@pytest.mark.parametrize("size", [0, 30, 52, 70, 5000, -42, -41, -1])
def test_a_copy_restores_a_lost_end(tape, copy, size):
    data = write(copy, numbered(40, 600))
    tape.write_bytes(kept := data[:size])
    healed = tapehead.heal(tape, copies=[copy])
    assert (healed.status, healed.bytes) == ("done", len(data) - len(kept)) and tape.read_bytes() == data
    headless = [h.first for h in chunks(data, reference.DATA) if h.offset + 40 > len(kept)]
    assert healed.unproven == ([range(headless[0], 40)] if headless else [])


def test_a_lost_end_comes_back_past_a_copys_damage_but_not_its_torn_tail(tape, copy):
    data = write(copy, frames := numbered(40, 600), compression=None, parity=False)
    tape.write_bytes(data[:5000])
    copy.write_bytes(data + b"torn")
    flip(copy, chunks(data)[20].offset + 100)
    assert tapehead.heal(tape, copies=[copy]).status == "damaged" and tape.stat().st_size == len(data)
    assert payloads(tape, on_damage=lambda _: None) == frames[:20] + frames[21:]


def test_unproven_frames_include_the_rest_of_their_window(tape, copy):
    data = write(copy, numbered(40, 600), parity=False, segment_size=6000)
    tape.write_bytes(data)
    hit = chunks(data)[3]
    zero(tape, hit.offset, hit.end - hit.offset)
    assert tapehead.heal(tape, copies=[copy]).unproven == [range(3, chunks(data, reference.SEAL)[0].first)]


def diverge(tape, copy, ours, theirs, **options):
    """Two tapes with one start, whose later chunks have the same places."""
    copy.write_bytes(write(tape, numbered(10, 600), compression=None, **options))
    for path, fill, count in ((tape, b"a", ours), (copy, b"b", theirs)):
        with tapehead.open(path, "a", compression=None, **options) as writer:
            for _ in range(count):
                writer.append(fill * 600, time=0)
    return tape.read_bytes()


def test_a_diverged_copy_gives_only_what_the_tape_confirms(tape, copy):
    data = diverge(tape, copy, 10, 20, parity=False)
    shared, own = chunks(data)[3], chunks(data)[15]
    for h in (shared, own):
        flip(tape, h.offset + 100)
    zero(tape, chunks(data)[5].offset, 40)
    zero(tape, chunks(data)[17].offset, 100)
    healed = tapehead.heal(tape, copies=[copy])
    assert (healed.status, healed.unproven) == ("damaged", []) and f"{copy} has diverged" in healed.problem
    assert payloads(tape, on_damage=lambda _: None) == numbered(10, 600) + [b"a" * 600] * 8


def test_parity_betrays_a_copy_that_diverged_just_where_the_tape_is_damaged(tape, copy):
    data = diverge(tape, copy, 20, 5)
    first = next(h for h in chunks(data, reference.DATA) if h.first == 10)
    copy.write_bytes(copy.read_bytes()[:-41])
    zero(tape, first.offset, 5 * (first.end - first.offset))
    healed = tapehead.heal(tape, copies=[copy])
    assert (healed.status, healed.bytes) == ("damaged", 0) and "has diverged" in healed.problem


def test_another_tape_is_no_copy(tape, copy):
    for path in (tape, copy):
        write(path, numbered(40, 600), parity=False)
    flip(tape, 5000)
    healed = tapehead.heal(tape, copies=[copy])
    assert (healed.status, healed.bytes) == ("damaged", 0) and f"{copy} is no copy of this tape" in healed.problem
