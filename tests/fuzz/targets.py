"""The Python fuzz targets. Each takes any bytes, and may raise only if it has found a fault."""

import contextlib
import json
import tempfile
import warnings
from array import array
from itertools import pairwise
from pathlib import Path
from unittest import mock

import tapehead
from spec import reference_reader
from tapehead._native import Frames
from tapehead._scan import ffi, lib
from tapehead.engine import columns_of, read_small, small
from tapehead.engine import writer as writing
from tapehead.engine.findings import Damage
from tapehead.engine.scan.buffers import Decoded
from tapehead.engine.scan.decoding import decode
from tapehead.engine.scan.parser import Parser
from tapehead.engine.selection import Selection
from tapehead.format import label as labels
from tapehead.format import seal as seals
from tapehead.format.seal import Place
from tests.fuzz import recipes
from tests.proof.references import small_sizes
from tests.safety import forge

# Salvage writes a frame for each one lost. Larger claims would only slow the search; tests/safety has them.
SALVAGED_MAX = 2000


def label(data):
    sized = labels.MAGIC + (len(data) + 20).to_bytes(4, "little") + data
    for start in (data, forge.checksummed(sized), forge.label(data)):
        labels.resembles_label(start)
        with contextlib.suppress(labels.BadLabelError, labels.NewerLabelError):
            found = labels.decode_label(start)
            assert found.size == labels.declared_label_size(start) <= len(start)
            assert isinstance(found.meta, dict)
            assert found.salt < 2**40


def seal(data):
    place = Place(2**20, 2**16)
    if found := seals.decode_seal(data, place):
        places = [*reversed(found.links), *found.entries, place]
        assert all(0 < a.offset < b.offset and 0 <= a.number <= b.number for a, b in pairwise(places))
        assert len(found.links) == (found.ordinal - 1).bit_count() < 64


def _is_strict_json(data):
    def check(value, depth):
        if isinstance(value, str):
            value.encode()  # refuses a lone surrogate
        elif isinstance(value, list):
            if depth == 64:
                raise ValueError
            for item in value:
                check(item, depth + 1)

    def flatten(pairs):
        return [item for pair in pairs for item in pair]

    try:
        check(json.loads(data.decode(), object_pairs_hook=flatten, parse_int=str, parse_constant=int), 0)
    except (ValueError, RecursionError):
        return False
    return True


def is_json(data):
    """cext/is_json.c against the standard library, on a block with no byte to spare."""
    block, bits = ffi.new("uint8_t[]", len(data)), ffi.new("uint8_t *")
    ffi.memmove(block, data, len(data))
    lib.th_mark_json(block, array("Q", [0, len(data)]).tobytes(), 1, bits)
    assert bits[0] == _is_strict_json(data)


class Memory:
    path = "memory"

    def __init__(self, data):
        self._data = data

    def read(self, offset, size):
        return self._data[offset : offset + size]


def window(data):
    """Every number is given out once, in order, as a frame or as lost."""
    tape = recipes.Cook(data).tape(recipes.WINDOW_STEPS)
    parser = Parser(Memory(tape), forge.SALT, Place(len(forge.label()), 0), len(tape))
    number = 0
    for piece in decode(parser.scan()):
        if isinstance(piece, Decoded):
            frames = Frames(piece.runs, piece.sources, Selection(), False)
            assert [frame.seq for frame in frames] == list(range(number, piece.stop))
            number = piece.stop
        elif isinstance(piece, Damage):
            assert piece.lost.start == number
            number = piece.lost.stop
    assert number == parser.result().end.number


def file(data):
    """The input is the file itself, with its checksums made valid half of the time."""
    _use(recipes.mend(data[1:]) if data[:1] >= b"\x80" else data[1:])


def recipe(data):
    _use(recipes.Cook(data).tape(recipes.ALL_STEPS))


def _use(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.tape")
        path.write_bytes(data)
        with contextlib.suppress(tapehead.TapeError):
            data = b"" if tapehead.verify(path).healable else data  # recovery may then heal it
        for use in (_read, _verify_and_salvage, _append):
            with contextlib.suppress(tapehead.TapeError):
                use(path)
        assert path.read_bytes().startswith(data)


def _ignore(error):
    pass


def _read(path):
    with tapehead.open(path) as tape:
        assert tape.torn is None or tape.torn.offset < tape.torn.end == tape.size
        frames = list(tape.replay(internal=True, on_damage=_ignore))
        assert all(a.seq < b.seq < len(tape) for a, b in pairwise(frames))
        backwards = list(tape.replay(reverse=True, internal=True, on_damage=_ignore))
        # A whole seal is believed, so one that was forged can send the two directions to different chunks.
        assert tape._tail.extent.seal or backwards[::-1] == frames
        columns = list(tape.columns(internal=True, on_damage=_ignore))
        assert array("Q", b"".join(part.seqs for part in columns)).tolist() == [f.seq for f in frames]
        assert b"".join(part.data for part in columns) == b"".join(frame.data for frame in frames)
        assert all(frame.kind == "event" for frame in tape.replay(1, kinds="event", on_damage=_ignore))
        assert all(segment.first < segment.stop for segment in tape.segments())
        for number in {0, len(tape) // 2, len(tape) - 1} if len(tape) else ():
            with contextlib.suppress(tapehead.DamagedTapeError):
                assert tape[number].seq == number
                assert tape._tail.extent.seal or tape[number] in frames
        if whole := read_small(str(path), Selection()):
            report = tapehead.verify(path)
            assert (report.status, report.frames) == ("intact", whole.length)
            data = columns_of(whole.frames)[0].data
            assert tape._tail.extent.seal or data == b"".join(frame.data for frame in frames)
        with mock.patch.object(small, "SIZE_MAX", 0), tapehead.open(path) as parsed:
            assert parsed._tail == tape._tail
            assert list(parsed.replay(internal=True, on_damage=_ignore)) == frames
        _examine_voids(tape, frames)
        tape.refresh()


def _examine_voids(tape, frames):
    for void in tape.voids(torn=True):
        assert void.offset <= void.end <= tape.size and void.frames >= 0
        assert void.other_tapes == sorted(set(void.other_tapes))
        assert all(void.offset <= start < void.end for start in void.other_tapes)
    for repair in [None, *(frame for frame in frames if frame.kind == "tape.repair")]:
        tape.may_have_lost(repair)


def _verify_and_salvage(path):
    report = tapehead.verify(path)
    if report.frames > SALVAGED_MAX:
        return
    salvaged = tapehead.salvage(path, path.with_name("b.tape"), voids=True)
    copy = tapehead.verify(salvaged.path)
    added = salvaged.torn.frames + 1 if salvaged.torn else 0  # displaced frames, and a repair that tells of the tail
    assert copy.status == "intact" and report.frames <= copy.frames <= report.frames + added


def _append(path):
    """What a writer adds can be read, unless a forged seal makes the tape end elsewhere than it does from the front."""
    report = tapehead.verify(path)
    with tapehead.open(path) as tape:
        misled = tape._tail.extent.seal and (len(tape), tape.torn) != (report.frames, report.torn)
    quietly = warnings.catch_warnings(action="ignore", category=tapehead.VoidedFramesWarning)
    with quietly, tapehead.open(path, "a", segment_size=128) as writer:
        number = writer.append(b"added")
    if misled:
        return
    try:
        with tapehead.open(path) as tape:
            assert tape[number].data == b"added"
    except tapehead.TapeError as error:
        raise AssertionError("an acknowledged frame is lost") from error


def repeats(data):
    """Frames made of a few shared parts come back as they were appended, whatever references the writer finds."""
    steps = recipes.Input(data)
    parts, frames = [steps.piece() for _ in range(4)], []
    with tempfile.TemporaryDirectory() as folder, small_sizes():
        path = Path(folder, "a.tape")
        for _ in range(3):
            options = {"compression": steps.pick(["zstd", None]), "segment_size": steps.pick([1, 500, 10**5])}
            with tapehead.open(path, "a", dedup=True, **options) as writer:
                for _ in range(steps.number() % 6):
                    frames.append(b"".join(steps.pick(parts)[steps.number() % 8 :] for _ in range(steps.number() % 8)))
                    writer.append(frames[-1])
        with tapehead.open(path) as tape:
            assert list(tape.payloads()) == frames
        assert [frame[3] for frame in reference_reader.Tape(path.read_bytes()).frames] == frames


def _readable(path):
    with contextlib.suppress(tapehead.TapeError), tapehead.open(path) as tape:
        return {frame.seq: frame.data for frame in tape.replay(on_damage=_ignore)}
    return {}


def heal(data):
    """A tape and its copy are harmed, and their parity may be forged. Healing loses no frame, and changes none."""
    steps = recipes.Input(data)
    sizes = mock.patch.multiple(writing, PARITY_INTERVAL=100 + 8 * steps.number(), UNCOVERED_MAX=(100, 100))
    with tempfile.TemporaryDirectory() as folder, sizes:
        paths, frames = [Path(folder, name) for name in "ab"], {}
        with tapehead.open(paths[0], "x", compression=steps.pick(["zstd", None])) as tape:
            for _ in range(1 + steps.number() % 16):
                frames[len(frames)] = steps.bytes(steps.number() % 64)
                tape.append(frames[len(frames) - 1], time=0)
        whole = paths[0].read_bytes()
        for path in paths:
            path.write_bytes(_harmed(whole, steps))
        before = _readable(paths[0])
        with contextlib.suppress(tapehead.NotATapeError):
            foreseen = tapehead.heal(paths[0], copies=paths[1:], dry_run=True)
            assert tapehead.heal(paths[0], copies=paths[1:]) == foreseen
        assert before.items() <= _readable(paths[0]).items() <= frames.items()


def _harmed(whole, steps):
    data, salt = bytearray(whole), reference_reader.read_label(whole)[2]
    for h in reference_reader.headers_after(whole, 0, salt):
        if h.type == reference_reader.PARITY and steps.number() >= 192:
            data[h.offset + 40 + steps.number() % h.stored] = steps.number()
            data[h.offset + 26 : h.offset + 34] = forge.checksummed(data[h.offset + 40 : h.end - 1])[-8:]
            data[h.offset + 34 : h.offset + 39] = forge.header_checksum(data[h.offset : h.offset + 34], h.offset, salt)
    for _ in range(steps.number() % 4):
        offset, noise = steps.number(2) % len(whole), steps.bytes(steps.number() % 64)
        data[offset : offset + len(noise)] = noise
    return data[: len(whole) - steps.pick([0, 0, 0, 1, 41, 100])]


TARGETS = {target.__name__: target for target in (label, seal, is_json, window, file, recipe, repeats, heal)}
