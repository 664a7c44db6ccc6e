"""Importing a source that has grown, was cut inside a line, was rewritten, or whose tape was scrubbed."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tapehead
from tapehead.transcripts.scrubbed import MARKER
from tests.transcripts import samples
from tests.transcripts.samples import claude, jsonl, talk
from tests.transcripts.support import Desk


def fresh(desk, data):
    other = desk.beside("fresh")
    other.tape.unlink(missing_ok=True)
    other.load(data)
    return other


def test_nothing_new_appends_not_a_byte(desk):
    desk.load(jsonl(samples.CLAUDE) + b"junk\n")
    before = desk.tape.read_bytes()
    result = desk.load(jsonl(samples.CLAUDE) + b"junk\n")
    assert (result.lines, result.added, desk.bad) == (8, 0, {})
    assert desk.tape.read_bytes() == before


def test_only_new_lines_are_appended(desk):
    desk.load(jsonl(talk(3)))
    assert desk.load(jsonl(talk(5)) + b"junk\n").added == 3
    assert len(desk.frames(internal=True)) == 6
    assert list(desk.bad) == [6]


@pytest.mark.parametrize("rest", [b"\n", b"\r\n", b""])
def test_a_whole_last_line_is_not_stored_again_when_it_ends(desk, rest):
    first, second = jsonl(talk(2)).splitlines()
    desk.load(first)
    desk.load(first + rest + second + b"\n")
    assert [frame.json() for frame in desk.frames()] == talk(2)
    assert desk.export() == first + rest + second + b"\n"
    assert desk.load(first + rest + second + b"\n").added == 0


SHAPES = {
    "lf": jsonl,
    "crlf": lambda records: jsonl(records).replace(b"\n", b"\r\n"),
    "fused": lambda records: jsonl(records).replace(b"\n", b"", 3),
    "utf-16": lambda records: jsonl(records).decode().encode("utf-16"),
}


@settings(max_examples=60)
@given(st.sampled_from(sorted(samples.RECORDS)), st.sampled_from(sorted(SHAPES)), st.data())
def test_a_source_imported_while_it_is_written(tmp_path_factory, format, shape, data):
    desk, whole = Desk(tmp_path_factory.mktemp("growing")), SHAPES[shape](samples.RECORDS[format])
    near_ends = [at + step for at in range(len(whole)) if whole[at : at + 1] == b"\n" for step in (-1, 0, 1)]
    cuts = data.draw(st.lists(st.integers(0, len(whole)) | st.sampled_from(near_ends), max_size=5))
    for cut in [*sorted(cuts), len(whole)]:
        assert desk.load(whole[:cut]).dropped == 0
        assert desk.export() == whole[:cut]
    assert (desk.request(), desk.calls()) == (fresh(desk, whole).request(), fresh(desk, whole).calls())


def test_a_document_that_grows_appends_its_new_messages(desk):
    for count in (2, 4, 5):
        data = json.dumps({"messages": samples.CHAT[:count]}, indent=1).encode()
        assert desk.load(data).dropped == 0
        assert desk.export() == data
    assert sum(b'"role"' in frame.data for frame in desk.frames()) == 5
    assert (desk.request(), desk.calls()) == (fresh(desk, data).request(), fresh(desk, data).calls())


REWRITES = {
    "truncated": (lambda lines: lines[:3], 0, 4),
    "truncated and continued": (lambda lines: [*lines[:2], claude(9, "assistant", "Instead.")], 1, 5),
    "first lines gone": (lambda lines: lines[1:], 0, 1),
    "a line changed, at the same size": (
        lambda lines: [lines[0], json.loads(json.dumps(lines[1]).replace("How", "Why")), *lines[2:]],
        1,
        1,
    ),
    "a line put in": (lambda lines: [claude(9, "user", "First."), *lines], 1, 0),
    "replaced": (lambda lines: talk(2), 2, 7),
}


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewritten_source_loses_nothing_and_stores_no_line_twice(desk, name):
    change, added, dropped = REWRITES[name]
    desk.load(jsonl(samples.CLAUDE))
    old_request, old_calls, data = desk.request(), desk.calls(), jsonl(change(samples.CLAUDE))
    result = desk.load(data)
    assert (result.added, result.dropped) == (added, dropped)
    assert desk.export() == data
    assert [frame.json() for frame in desk.frames()][:7] == samples.CLAUDE
    assert desk.request() == fresh(desk, data).request()
    assert desk.context(at=6).messages == old_request[2]
    assert desk.calls() == old_calls
    assert desk.load(jsonl(samples.CLAUDE)).added == 0
    assert (desk.export(), desk.request(), desk.calls()) == (jsonl(samples.CLAUDE), old_request, old_calls)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(st.integers(0, 7), max_size=8), st.integers(0, 3)), min_size=2, max_size=5))
def test_any_run_of_versions(tmp_path_factory, versions):
    desk = Desk(tmp_path_factory.mktemp("versions"))
    for chosen, missing in versions:
        data = jsonl(samples.PI[:1] + [[*samples.PI, *samples.PI[1:2] * 3][n] for n in chosen])
        data = data[: len(data) - missing]
        desk.load(data, format="pi")
        assert desk.export() == data
        size = desk.tape.stat().st_size
        desk.load(data)
        assert desk.tape.stat().st_size == size
    # An id that is used twice is rewritten from its frame's number.
    ours, theirs = (re.sub(r"t\d_\w+", "id", str(each.request())) for each in (desk, fresh(desk, data)))
    assert ours == theirs


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=8), min_size=2, max_size=4))
def test_the_dropped_lines_are_those_that_the_last_version_had(tmp_path_factory, versions):
    desk, last, seen = Desk(tmp_path_factory.mktemp("counts")), Counter(), set()
    for numbers in versions:
        result = desk.load(jsonl([{"n": n} for n in numbers]))
        assert result.dropped == (last - Counter(numbers)).total()
        assert result.added >= len(set(numbers) - seen)
        last, seen = Counter(numbers), seen | set(numbers)


@pytest.mark.parametrize("step", [1, -1, 7])
def test_moved_lines_are_read_in_blocks_and_not_one_by_one(desk, monkeypatch, step):
    lines = [b'{"n":%d}\n' % n for n in range(10_000)]
    desk.load(b"".join(lines))
    looked_up, real = [], tapehead.Reader.__getitem__
    monkeypatch.setattr(tapehead.Reader, "__getitem__", lambda tape, seq: looked_up.append(seq) or real(tape, seq))
    data = b"".join(lines[n * step % len(lines)] for n in range(1, len(lines)))
    first, second = desk.load(data), desk.load(data)
    assert (first.added, first.dropped, second.added, second.dropped, desk.export()) == (0, 1, 0, 0, data)
    assert len(looked_up) < 600


def test_an_import_that_died_anywhere_is_finished_by_the_next(desk):
    old, new = jsonl(talk(6)), jsonl([*talk(6)[1:3], claude(9, "user", "New."), *talk(6)[3:]])
    desk.load(old)
    desk.load(new)
    with tapehead.open(desk.tape) as tape:
        meta, frames = tape.label.meta, list(tape.replay(internal=True))
    for count in range(len(frames)):
        desk.tape.unlink()
        with tapehead.open(desk.tape, "x", meta=meta) as tape:
            for frame in frames[:count]:
                tape.copy_frame(frame)
        assert old.startswith(desk.export()) or new.startswith(desk.export())
        desk.load(new)
        assert desk.export() == new


def test_a_torn_tail_is_closed_and_its_lines_come_again(desk):
    desk.load(jsonl(talk(3)))
    size = desk.tape.stat().st_size
    desk.load(jsonl(talk(6)))
    desk.tape.write_bytes(desk.tape.read_bytes()[: size + 50])
    result = desk.load(jsonl(talk(6)))
    assert (result.repair, result.added) == (3, 3)
    assert desk.export() == jsonl(talk(6))


@pytest.mark.parametrize("format", sorted(samples.RECORDS))
def test_a_source_that_changes_its_line_ends_stores_no_line_again(desk, format):
    lf = jsonl(samples.RECORDS[format])
    desk.load(lf)
    before = desk.request(), desk.calls()
    for data in (lf.replace(b"\n", b"\r\n"), lf, lf.replace(b"\n", b"\r\n", 2)):
        result = desk.load(data)
        assert (result.added, result.dropped, desk.export()) == (0, 0, data)
        assert (desk.request(), desk.calls()) == before
        size = desk.tape.stat().st_size
        desk.load(data)
        assert desk.tape.stat().st_size == size


@pytest.mark.parametrize("format", sorted(samples.RECORDS))
def test_a_source_that_was_written_out_another_way_lists_its_calls_once(desk, format):
    data = jsonl(samples.RECORDS[format])
    desk.load(data)
    before = desk.calls()
    assert desk.load(data.replace(b"\n", b" \n")).added == len(samples.RECORDS[format])
    assert desk.calls() == before != []


def test_a_source_that_changes_its_encoding(desk):
    data = jsonl(samples.PI)
    desk.load(data)
    assert desk.load(data.decode().encode("utf-16")).added == 1
    assert desk.export() == data.decode().encode("utf-16")


class TestAfterScrub:
    SECRET = b"hunter2 pass"
    LINES = (claude(0, "user", "Hello."), claude(1, "assistant", "Use hunter2 pass, then hunter2 pass."), talk(3)[2])
    DATA = jsonl(LINES)
    INSIDE = DATA.index(b"ter2")

    @pytest.mark.parametrize(
        ("first", "second"),
        [
            (DATA, DATA),
            (DATA, DATA + jsonl(talk(4)[3:])),
            (DATA, jsonl(LINES[1:])),
            (DATA, DATA.replace(b"\n", b"\r\n")),
            (DATA, DATA.decode().encode("utf-16")),
            (jsonl(LINES[:2])[:-1], DATA),
            (jsonl(LINES[:2])[:-1], jsonl(LINES[:2])[:-1]),
            (jsonl(LINES[:2])[:-9], DATA),
        ],
    )
    def test_the_line_does_not_come_back(self, desk, first, second):
        desk.load(first)
        desk.mask(self.SECRET)
        desk.load(second)
        assert not any(b"hunter" in frame.data for frame in desk.frames())
        text = second.decode("utf-16").encode("utf-8") if b"\0" in second else second
        exported = desk.export().decode("utf-16").encode() if b"\0" in second else desk.export()
        assert exported == text.replace(self.SECRET, MARKER)
        assert desk.load(second).added == 0

    def test_nor_when_the_source_is_cut_inside_it_and_grows_again(self, desk):
        desk.load(self.DATA)
        desk.mask(self.SECRET)
        for data in (self.DATA[: self.INSIDE], self.DATA[: self.INSIDE], self.DATA):
            desk.load(data)
            assert not any(b"hun" in frame.data for frame in desk.frames())
        assert desk.export() == self.DATA.replace(self.SECRET, MARKER)

    def test_nor_does_a_number_whose_marker_is_in_quotes(self, desk):
        line = b'{"card":4111111111111111,"n":1}\n'
        desk.load(line)
        desk.mask(b"4111111111111111", b'"%s"' % MARKER)
        for data in (line, b"{}\n" + line, line, line[:20], line):
            desk.load(data)
            assert not any(b"4111" in frame.data for frame in desk.frames())

    def test_a_marker_does_not_swallow_new_lines(self, desk):
        desk.load(b'{"k":"a"}\n{"k":"secret"}\n')
        desk.mask(b"secret")
        desk.load(b'{"k":"secret"}\n')
        desk.load(b'{"k":"secret"}\n{"k":"b"}\n')
        assert desk.export() == b'{"k":"%s"}\n{"k":"b"}\n' % MARKER

    def test_a_scrubbed_line_that_changed_is_counted(self, desk):
        desk.load(self.DATA)
        desk.mask(self.SECRET)
        assert desk.load(self.DATA.replace(b"Use", b"Try")).scrubbed_dropped == 1


@pytest.mark.parametrize("place", ["label", "middle"])
def test_importing_to_a_salvaged_tape_brings_the_lost_lines_back(desk, place):
    data = jsonl(talk(3500))[:-1]
    desk.load(data)
    spoilt = bytearray(desk.tape.read_bytes())
    at = 30 if place == "label" else len(spoilt) // 2
    spoilt[at : at + 40] = bytes(40)
    desk.tape.write_bytes(spoilt)
    with pytest.raises(tapehead.DamagedTapeError):
        desk.load(data)
    saved = desk.beside("saved")
    lost = sum(map(len, tapehead.salvage(desk.tape, saved.tape).lost))
    assert (lost > 0) == (place == "middle")
    assert saved.load(data).added == lost
    assert saved.export() == data
