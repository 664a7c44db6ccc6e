"""Reads a tape in every way there is, and holds the ways against each other."""

from unittest import mock

import tapehead
from spec import reference_reader as reference
from tapehead.engine import cache
from tests.proof.ledger import REPAIR_KIND


def plain(frame):
    return round(frame.time * 1e6), frame.kind, frame.data


def gather(read, *args, **options):
    """The frames that a replay gives, by number and in its order, and the numbers that it reports lost."""
    lost = []
    frames = list(read(*args, internal=True, on_damage=lambda error: lost.extend(error.lost), **options))
    found = {frame.seq: plain(frame) for frame in frames}
    assert len(found) == len(frames) and len(set(lost)) == len(lost), "a number came twice"
    return found, set(lost)


def describe(path):
    """What tapehead finds in a file, in the form of `reference.describe`."""
    try:
        tape = tapehead.open(path)
    except tapehead.NotATapeError:
        return {"status": "not a tape"}
    except tapehead.DamagedTapeError:
        return {"status": "damaged label"}
    except tapehead.UnsupportedVersionError:
        return {"status": "newer"}
    with tape:
        return _description(tape, tapehead.verify(path), gather(tape.replay)[0])


def _description(tape, report, frames):
    label, told = tape.label, report.to_json()
    return {
        "status": report.status,
        "label": {"id": label.id, "created": round(label.created * 1e6), "meta": label.meta},
        "length": report.frames,
        "closed": report.closed,
        "damage": [{"offset": d["offset"], "end": d["end"], **d["lost"]} for d in told["damage"]],
        "torn": told["torn"],
        "frames": [[number, time, kind, data.hex()] for number, (time, kind, data) in frames.items()],
    }


def check_tape(path, ledger, random, with_reference):
    """Every check on a tape as it stands. Returns its report."""
    report = tapehead.verify(path)
    with tapehead.open(path) as tape:
        frames, lost = gather(tape.replay)
        _check_promises(ledger, report, frames, lost)
        from_end = len(tape), tape.torn, tape.was_closed
        assert from_end == (report.frames, report.torn, report.closed), "opening from the end disagrees with verify"
        assert gather(tape.follow, idle_timeout=0) == (frames, lost)
        _check_other_ways(tape, ledger, random, frames)
        if with_reference and not report.writing:
            _check_reference(_description(tape, report, frames), ledger)
    if random.random() < 0.05:
        _check_salvage(path, ledger, random, report, frames)
    return report


def check_lookup(tape, number):
    """Once a file has changed, what a Reader and the cache have kept of it changes no answer."""

    def answer():
        try:
            return tape[number]
        except tapehead.TapeError as error:
            return type(error)

    stamp = len(tape._file.inode.cache), len(tape._file.inode.rot)
    warm = answer()
    with mock.patch.object(tape, "_recent", None), mock.patch.object(cache, "shared", cache.Cache(0)):
        assert warm == answer() or stamp == vars(tape).get("looked_at"), f"the cache gives a stale frame {number}"
    tape.looked_at = stamp


def _check_reference(found, ledger):
    data = bytes(ledger.inode.cache)
    expected = reference.describe(data)
    if (torn := found["torn"]) and expected["torn"] and torn["frames"] > expected["torn"]["frames"]:
        # The reference reader does not count displaced chunks.
        assert any(
            c.header.offset == torn["offset"] and c.data[:40] in data[torn["offset"] + 1 :] for c in ledger.chunks
        )
        expected["torn"]["frames"] = torn["frames"]
    assert found == expected


def _check_promises(ledger, report, frames, lost):
    for number, frame in frames.items():
        assert ledger.allows(number, frame), f"frame {number} is wrong, or was voided"
    assert list(frames) == sorted(frames), "frames are out of order"
    assert sorted([*frames, *lost]) == list(range(report.frames)), "a frame is neither given nor reported"
    assert lost == {number for damage in report.damage for number in damage.lost}
    for number in ledger.promised() - frames.keys():
        assert not ledger.must_read(number), f"acknowledged frame {number} is lost"
        if number not in lost:
            assert not ledger.must_count(number), f"rot in frame {number} passed for a torn tail"
            assert report.writing or report.torn.offset <= ledger.homes[number].header.offset
    for batch in ledger.batches:
        given = {frames.get(number) == ledger.frames[number] for number in batch}
        assert len(given) == 1, f"batch {batch} is there in part"
    for damage in report.damage:
        assert ledger.explains(damage), f"{damage} is reported where nothing rotted"
    assert report.status == ("damaged" if report.damage else "torn" if report.torn else "intact")


def _check_other_ways(tape, ledger, random, frames):
    def agrees(found, lost, numbers, wanted=lambda frame: True):
        expected = {n: frame for n, frame in frames.items() if n in numbers and wanted(frame)}
        extra = found.keys() - expected.keys()
        # The one exception. With a repair's header gone, nothing ahead of a fault shows where its void
        # began, while a later seal still leads past the fault to the right frames.
        if extra and ledger.has_lost_repair() and len(ledger.inode.rot) > 1:
            assert all(n in numbers and wanted(found[n]) and ledger.allows(n, found[n]) for n in extra)
            found = {n: frame for n, frame in found.items() if n not in extra}
        assert found == expected, f"frames {found.keys() ^ expected.keys()} depend on the way of reading"
        assert not lost & frames.keys(), f"frames {lost & frames.keys()} are lost to one way of reading"

    everything = range(len(tape))
    found, lost = gather(tape.replay, reverse=True)
    agrees(found, lost, everything)
    assert list(found) == sorted(found, reverse=True) and sorted([*found, *lost]) == list(everything)
    if not frames:
        return
    for number in random.choices(everything, k=2):
        try:
            agrees({number: plain(tape[number])}, set(), [number])
        except tapehead.DamagedTapeError as error:
            assert number in error.lost and number not in frames
    start, stop = sorted(random.choices(range(len(tape) + 1), k=2))
    time, kind, _ = random.choice(list(frames.values()))
    options, wanted = random.choice(
        [
            ({}, lambda frame: True),
            ({"kinds": kind}, lambda frame: frame[1] == kind),
            ({"since": time / 1e6}, lambda frame: frame[0] >= time),
            ({"until": time / 1e6}, lambda frame: frame[0] < time),
        ]
    )
    start, stop = random.choice([(start, stop), (0, len(tape))])
    found, lost = gather(tape.replay, start, stop, reverse=random.random() < 0.3, **options)
    agrees(found, lost, range(start, stop), wanted)


def _check_salvage(path, ledger, random, report, frames):
    new = f"{path}.{random.getrandbits(64)}"
    tapehead.salvage(path, new)
    with tapehead.open(new) as copy:
        assert [frame.seq for frame in copy.replay(kinds="tape.lost")] == [n for d in report.damage for n in d.lost]
        copied = {f.seq: plain(f) for f in copy.replay(internal=True) if f.kind != "tape.lost"}
    assert frames.keys() == {number for number in copied if number < report.frames}
    for number, frame in copied.items():
        if number >= report.frames:  # a displaced frame, or a repair that tells of the torn tail
            assert report.torn and (frame[1] == REPAIR_KIND or ledger.allows(number, frame))
        elif frame[1] == REPAIR_KIND:  # its payload is brought up to date
            assert frame[:2] == frames[number][:2]
        else:
            assert frame == frames[number]
