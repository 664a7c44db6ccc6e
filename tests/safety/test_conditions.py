"""Each numbered condition of spec/format.md, broken by one chunk whose checksums hold wherever they can."""

import pytest

import tapehead
from tapehead._scan import ffi, lib
from tests.safety import forge
from tests.safety.forge import (
    DATA,
    MARK,
    MIB,
    REPAIR,
    SEAL,
    SKIPPABLE,
    STARTS_WINDOW,
    ZSTD,
    ZSTD_START,
    Forge,
    frame,
    varint,
    zstd_blocks,
)

WINDOW = ZSTD | STARTS_WINDOW


def cases(**named):
    return pytest.mark.parametrize("case", named.values(), ids=named)


@pytest.fixture
def tape():
    """One good frame. Each test adds its chunks, and `read` another good frame."""
    tape = Forge()
    tape.plain(b"before")
    return tape


@pytest.fixture
def read(tape, tmp_path):
    """Gives the payloads between the two good frames and the lost numbers, once every way of reading agrees."""

    def read():
        tape.plain(b"after")
        path = tape.close().save(tmp_path / "a.tape")
        errors = []
        with tapehead.open(path) as reader:
            frames = list(reader.replay(on_damage=errors.append))
            assert list(reader.replay(reverse=True, on_damage=lambda _: None)) == frames[::-1]
            lost = [number for error in errors for number in error.lost]
            assert sorted([frame.seq for frame in frames] + lost) == list(range(tape.number))
            for number in lost[-1:]:
                with pytest.raises(tapehead.DamagedTapeError):
                    reader[number]
        report = tapehead.verify(path)
        assert [number for damage in report.damage for number in damage.lost] == lost
        assert report.status == ("damaged" if lost else "intact")
        assert (frames[0].data, frames[-1].data) == (b"before", b"after")
        return [frame.data for frame in frames[1:-1]], lost

    return read


def is_valid(**fields):
    tape = Forge()
    offset = tape.header(**fields)
    header = bytes(tape.bytes[offset:])
    return lib.th_find_header(header, len(header), offset, forge.SALT, ffi.new("th_header *"))


def check_edge(good, **change):
    assert is_valid(**good)
    assert not is_valid(**good | change)


ONE_FRAME = {"stored": 2, "count": 1}


def test_a_sound_chunk_is_read(tape, read):
    tape.plain(b"a")
    tape.zstd(b"b")
    tape.zstd(b"c", starts=False)
    assert read() == ([b"a", b"b", b"c"], [])


@cases(end_byte={"end": b"\xa4"}, type_0={"type": 0}, type_128={"type": 128}, flags_128={"flags": 0x80})
def test_1_end_byte_type_and_flags(case, tape, read):
    check_edge(ONE_FRAME | {"type": 127, "flags": 0x58}, **case)
    tape.plain(b"bad", **case)
    assert read() == ([], [1])


@cases(raw=("raw", forge.RAW_SIZE_MAX), stored=("stored", forge.STORED_SIZE_MAX), synced=("synced", 52))
def test_2_limits(case):
    name, limit = case
    check_edge(ONE_FRAME | {"flags": WINDOW, "raw": 2, name: limit}, **{name: limit + 1})


def test_2_synced_past_the_header(tape, read):
    tape.plain(b"bad", synced=len(tape) + 1)
    assert read() == ([], [1])


@cases(
    plain_with_another_raw=(ONE_FRAME, {"raw": 3}),
    data_without_frames=(ONE_FRAME, {"count": 0}),
    data_with_more_frames_than_fit=({"stored": 9, "count": 4}, {"count": 5}),
    compressed_seal=({"type": SEAL}, {"flags": ZSTD}),
    seal_with_frames=({"type": SEAL}, {"count": 1}),
    long_seal=({"type": SEAL, "stored": 65536}, {"stored": 65537}),
    compressed_mark=({"type": MARK}, {"flags": ZSTD}),
    mark_with_frames=({"type": MARK}, {"count": 1}),
    mark_with_a_body=({"type": MARK}, {"stored": 1}),
    compressed_repair=({"type": REPAIR, "count": 1, "synced": 51}, {"flags": ZSTD}),
    repair_without_a_frame=({"type": REPAIR, "count": 1, "synced": 51}, {"count": 0}),
    repair_with_two_frames=({"type": REPAIR, "count": 1, "synced": 51}, {"count": 2}),
    repair_of_no_bytes=({"type": REPAIR, "count": 1, "synced": 51}, {"synced": 52}),
    skippable_with_frames=({"type": 9, "flags": SKIPPABLE}, {"count": 1}),
)
def test_3_header_fits_its_type(case):
    check_edge(case[0], **case[1])


@cases(another_tape={"salt": forge.SALT ^ 1 << 39}, another_place={"offset": 52})
def test_4_header_checksum(case, tape, read):
    tape.plain(b"bad", **case)
    assert read() == ([], [1])


@cases(number_too_low={"first": 0}, number_too_high={"first": 2}, epoch={"epoch": 1})
def test_5_first_and_epoch_follow_on(case, tape, read):
    tape.plain(b"bad", **case)
    assert read() == ([], [1])


@cases(number={"first": 1}, epoch={"epoch": 1})
def test_5_first_and_epoch_start_at_0(case, tmp_path):
    tape = Forge()
    tape.plain(b"bad", **case)
    path = tape.save(tmp_path / "a.tape")
    assert tapehead.verify(path).status == "torn"
    with tapehead.open(path, "a") as writer:
        writer.append(b"good")
    with tapehead.open(path) as reader:
        assert list(reader.payloads()) == [b"good"]


def test_6_last_byte(tape, read):
    tape.plain(b"bad", last=b"\0")
    assert read() == ([], [1])


def test_6_the_file_holds_all_of_it(tape, read):
    tape.plain(b"bad", stored=MIB)
    assert read() == ([], [1])


def test_7_body_checksum(tape, read):
    tape.plain(b"bad", checksum=0)
    assert read() == ([], [1])


def test_8_no_window_is_open(tape, read):
    tape.zstd(b"bad", starts=False)
    assert read() == ([], [1])


@cases(
    seal=Forge.seal,
    plain_chunk=lambda tape: tape.plain(b"a"),
    span_over_16_mib=lambda tape: tape.chunk(9, SKIPPABLE, body=bytes(16 * MIB)),
)
def test_8_the_window_has_ended(case, tape, read):
    tape.zstd(b"a")
    case(tape)
    tape.zstd(b"bad", starts=False)
    payloads, lost = read()
    assert (set(payloads), lost) == ({b"a"}, [tape.number - 2])


def test_8_a_fault_ends_the_window(tape, read):
    tape.zstd(b"a")
    tape.chunk(MARK, checksum=0)
    tape.zstd(b"bad", starts=False)
    assert read() == ([b"a"], [2])


def test_8_marks_and_skipped_chunks_leave_the_window_open(tape, read):
    tape.zstd(b"a")
    tape.chunk(MARK)
    tape.chunk(9, SKIPPABLE, body=b"anything")
    tape.zstd(b"b", starts=False)
    assert read() == ([b"a", b"b"], [])


@pytest.mark.parametrize(("excess", "lost"), [(0, []), (1, [2])])
def test_8_a_window_has_16_mib_at_most(excess, lost, tape, read):
    tape.zstd(bytes(16 * MIB - 11 - len(frame())))
    tape.zstd(bytes(excess), starts=False)
    assert read()[1] == lost


@cases(
    short=ZSTD_START[:5],
    magic=b"\x29" + ZSTD_START[1:],
    checksum_flag=ZSTD_START[:4] + b"\x04\x68",
    dictionary_flag=ZSTD_START[:4] + b"\x01\x68",
    window_over_8_mib=ZSTD_START[:5] + b"\x69",
)
def test_8_the_stream_starts_as_it_must(case, tape, read):
    blocks = zstd_blocks(frame(b"a"))
    tape.zstd(b"a", body=ZSTD_START + blocks)
    tape.zstd(b"a", body=case + blocks * (len(case) == len(ZSTD_START)))
    assert read() == ([b"a"], [2])


@cases(
    more={"raw": len(frame(b"bad")) - 1},
    less={"raw": len(frame(b"bad")) + 1},
    no_zstd={"body": b"\xff" * 20},
    unfinished_block={"body": zstd_blocks(frame(b"bad"))[:-4]},
)
def test_9_the_window_decompresses_to_its_raw(case, tape, read):
    tape.zstd(b"a")
    tape.zstd(b"in the same window")
    tape.zstd(b"bad", starts=False, **case)
    tape.zstd(b"b")
    assert read() == ([b"a", b"b"], [2, 3])


MALFORMED = cases(
    too_few=(frame(b"a"), 2),
    too_many=(frame(b"a") * 2, 1),
    byte_left_over=(frame(b"a") + b"\0", 1),
    payload_cut=(frame(b"abc")[:-1], 1),
    kind_cut=(frame()[:-1], 1),
    varint_cut=(frame() + b"\x00\x80", 2),
    varint_of_ten_bytes=(b"\x81" + b"\x80" * 8 + b"\x00" + frame()[1:], 1),
    huge_payload=(varint(2**63 - 1) + frame()[1:], 1),
    first_without_a_kind=(frame(b"a", None), 1),
    empty_kind=(frame(b"a", b""), 1),
    kind_not_utf8=(frame(b"a", b"\xff"), 1),
    kind_cut_within_a_letter=(frame(b"\xa9", b"\xc3"), 1),
    kind_overlong=(frame(b"a", b"\xc0\x80"), 1),
    kind_surrogate=(frame(b"a", b"\xed\xa0\x80"), 1),
    kind_past_unicode=(frame(b"a", b"\xf4\x90\x80\x80"), 1),
    before_year_1=(frame(step=forge.TIME_MIN - 1), 1),
    after_year_9999=(frame(step=forge.TIME_MAX) + frame(step=1), 2),
    huge_step=(frame(step=2**62 - 1), 1),
)


@MALFORMED
def test_10_plain_frames_are_well_formed(case, tape, read):
    raw, count = case
    tape.chunk(body=raw, count=count)
    assert read() == ([], list(range(1, 1 + count)))


@MALFORMED
def test_10_a_malformed_frame_costs_the_rest_of_its_window(case, tape, read):
    raw, count = case
    tape.zstd(b"a")
    tape.chunk(DATA, ZSTD, body=tape.compress(raw, False), raw=len(raw), count=count)
    tape.zstd(b"rest", starts=False)
    assert read() == ([b"a"], list(range(2, 3 + count)))


def test_10_frames_at_the_limits_are_read(tape, read):
    longest = frame(b"b", "\U0010ffff".encode() + b"k" * 251, forge.TIME_MAX - forge.TIME_MIN)
    tape.chunk(body=frame(b"a", step=forge.TIME_MIN) + longest + frame(b"", None), count=3)
    assert read() == ([b"a", b"b", b""], [])


def test_an_unknown_type_is_skipped_if_its_flag_says_so(tape, read):
    tape.chunk(127, SKIPPABLE | 0x07, body=b"anything", raw=999)
    assert read() == ([], [])


def test_the_undefined_flag_is_ignored(tape, read):
    tape.plain(b"a", flags=0x40)
    assert read() == ([b"a"], [])


@cases(unknown_type={"type": 5}, unknown_codec={"flags": 3}, unknown_codec_that_says_skip={"flags": 7 | SKIPPABLE})
def test_a_newer_chunk_is_refused_by_that_name(case, tape, tmp_path):
    tape.plain(b"newer", **case)
    path = tape.close().save(tmp_path / "a.tape")
    for use in (tapehead.open, tapehead.verify, lambda path: tapehead.open(path, "a")):
        with pytest.raises(tapehead.UnsupportedVersionError, match="Upgrade"):
            use(path)
    assert path.read_bytes() == tape.bytes


def test_an_unknown_type_that_is_not_whole_is_damage(tape, read):
    tape.plain(b"bad", type=5, checksum=0)
    assert read() == ([], [1])
