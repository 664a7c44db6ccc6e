import base64
import json
import os
import random
import signal
import subprocess
import sys
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapehead
from tapehead._scan import ffi, lib
from tapehead.cli import main
from tests.cli.conftest import PROGRAM, damaged, spawn
from tests.query.servers import wait_for
from tests.query.support import FILTERS, START, record, replayed, rows_of, tear

duckdb = pytest.importorskip("duckdb")
pytest.importorskip("pyarrow")

from tapehead.query import arrow  # noqa: E402
from tapehead.query.sql import connect  # noqa: E402

DEEP = b"[" * 100 + b"]" * 100
# A payload, and its `data`.
ODD = [
    (b'{"a":1,"big":123456789012345678901234567890}', {"a": 1, "big": 123456789012345678901234567890}),
    (b' {"a":\n2}\r', {"a": 2}),
    (b'\xef\xbb\xbf{"a":3}', {"a": 3}),
    (rb'{"a":"\ud800 \uD83D\uDE00 \\ud800 \udc00"}', {"a": "\ufffd 😀 \\ud800 \ufffd"}),
    (b'{"a":5}{"a":6}', '{"a":5}{"a":6}'),
    (b'{"a":', '{"a":'),
    (b"plain \x00 \x1b[31m", "plain \x00 \x1b[31m"),
    (b"", ""),
    (b'{"a":"\xff"}', None),
    (b'"\xed\xa0\x80"', None),
    (b'["NaN inf",NaN,-inf]', ["NaN inf", None, None]),
    (DEEP, json.loads(DEEP)),
]


def tape_of(payloads, path="odd.tape"):
    with tapehead.open(path, "x") as tape:
        tape.extend(payloads)
    return path


@pytest.mark.parametrize("filters", FILTERS)
def test_raw_frames_is_what_replay_gives(shelf, filters):
    folder, paths = shelf
    with connect(folder, **filters) as db:
        assert rows_of(db.sql("FROM raw_frames").to_arrow_table()) == replayed(paths, **filters)


def test_the_command_prints_what_replay_gives(shelf, cli):
    folder, paths = shelf
    done = cli("sql", "FROM raw_frames", folder, "--json", "--kind", "tool", "--since", START + 3)
    assert (done.status, done.err) == (0, "")
    rows = [
        (o["tape"], o["seq"], datetime.fromisoformat(o["time"]), o["kind"], base64.b64decode(o["data"]))
        for o in done.objects
    ]
    assert rows == replayed(paths, kinds="tool", since=START + 3)


def test_no_payload_breaks_a_query(cli):
    path = tape_of(payload for payload, _ in ODD)
    assert [row["data"] for row in cli("sql", "FROM frames", path, "--json").objects] == [data for _, data in ODD]
    done = cli("sql", "SELECT seq FROM frames WHERE (data->>'a') IS NOT NULL OR json_keys(data) != []", path)
    assert done.out.split() == ["seq", "0", "1", "2", "3"]


def test_json_payloads_come_through_byte_for_byte(shelf):
    folder, paths = shelf
    with connect(folder) as db:
        found = db.sql("SELECT encode(data::VARCHAR) FROM frames WHERE json_type(data) = 'OBJECT'").fetchall()
    assert [data for (data,) in found] == [row[4] for row in replayed(paths) if row[4].startswith(b"{")]


def is_marked(payload):
    bits = bytearray(1)
    offsets = ffi.new("uint64_t[]", [0, len(payload)])
    # What follows the payload would complete many a cut one.
    lib.th_mark_json(payload + b'"]}0000', ffi.cast("uint8_t *", offsets), 1, ffi.from_buffer(bits))
    return bool(bits[0])


def is_strict_json(payload):
    try:
        value = json.loads(payload.decode(), parse_constant=int, object_pairs_hook=list)
        json.dumps(value, ensure_ascii=False).encode()
    except ValueError:
        return False
    return True


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=40),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(values, st.booleans(), st.sampled_from([None, 1]), st.randoms(use_true_random=True))
def test_only_strict_json_reaches_duckdb_unchecked(value, escaped, indent, chance):
    whole = json.dumps(value, ensure_ascii=escaped, indent=indent).encode(errors="surrogatepass")
    assert is_marked(whole) == is_strict_json(whole)
    for at in range(len(whole)):
        other = bytes([chance.choice(b'{}[],:"\\udD08cEe+-. \n\x00\x7f\x80\xbf\xc0\xe0\xed\xf0\xf4\xf5')])
        for payload in (whole[:at], whole[:at] + other + whole[at:], whole[:at] + other + whole[at + 1 :]):
            assert is_marked(payload) == is_strict_json(payload), payload


def test_long_strings_with_many_escapes_are_judged_alike():
    chance = random.Random(0)
    parts = {b"\\\\": 60, b"\\n": 20, b'\\"': 20, b"n": 20, b"abc": 20, b"\\r": 1, b"\\u00e9": 1, "é".encode(): 1}
    parts |= dict.fromkeys([b"\\", b'"', b"\n", b"\xff", b"\\x", b'","'], 0.4)
    payloads = [b'["%s"]' % b"".join(chance.choices([*parts], [*parts.values()], k=n % 150)) for n in range(3000)]
    strict = list(filter(is_strict_json, payloads))
    assert 1000 < len(strict) < 2000 and list(filter(is_marked, payloads)) == strict


def test_a_query_may_read_frames_several_times_and_sees_each_tape_at_one_length():
    path = record("a.tape", 100)
    with connect(path) as db:
        query = "SELECT count(*) FROM frames a JOIN frames b USING (seq) WHERE seq IN (SELECT seq FROM raw_frames)"
        assert db.sql(query).fetchall() == [(100,)]
        record(path, 7)
        assert db.sql(query).fetchall() == [(100,)]


def test_a_table_is_aligned_and_keeps_control_characters_as_text(cli):
    path = tape_of([b'{"t":"\\u001b[2J","n":1000}', b'{"t":"%s"}' % (b"x" * 30)])
    done = cli("sql", "SELECT (data->'n')::INT AS n, data->>'t' AS t FROM frames", path, "--width", 10)
    assert done.out.splitlines() == ["   n  t", "1000  \\x1b[2J", "NULL  xxxxxxxxx…"]
    assert "cut to 10" in done.err
    assert cli("sql", "SELECT seq FROM frames WHERE false", path).out == "seq\n"
    assert cli("sql", "FROM frames WHERE false", path, "--json").out == ""
    assert len(cli("sql", "EXPLAIN FROM frames", path).out.splitlines()) > 3


def test_every_column_has_its_own_key(cli):
    done = cli("sql", 'SELECT 1 a, 2 a, sum(seq) "b""\'", 1.5 c FROM frames', record("a.tape", 4), "--json")
    assert done.objects == [{"a": 1, "a_1": 2, "b\"'": 6, "c": 1.5}]


def test_damage_is_an_error_unless_skipped_and_is_told_once(cli):
    query = "SELECT count(*) AS n FROM frames a JOIN raw_frames b USING (seq)"
    done = cli("sql", query, damaged("bad.tape"), "--json")
    assert (done.status, done.out) == (4, "")
    assert "bad.tape: frame 100 is damaged" in done.err
    assert "--skip-damage" in done.err
    done = cli("sql", query, "bad.tape", "--json", "--skip-damage")
    assert (done.status, done.objects, len(done.err.splitlines())) == (4, [{"n": 299}], 1)


def test_a_torn_tail_is_told_after_the_answer(cli):
    done = cli("sql", "SELECT count(*) AS n FROM frames", tear(record("a.tape", 5)), "--json")
    assert (done.status, done.objects) == (3, [{"n": 5}])
    assert "torn tail" in done.err


@pytest.mark.parametrize(
    ("query", "path", "said"),
    [
        ("SELEC 1", "a.tape", "syntax error"),
        ("SELECT nope FROM frames", "a.tape", "nope"),
        ("SELECT kind::INT FROM frames", "a.tape", "Conversion Error"),
        ("FROM scan", "a.tape", "scan does not exist"),
        ("SELECT '\udcff'", "a.tape", "UTF-8"),
        ("FROM frames", "missing.tape", "missing.tape: no such file"),
    ],
)
def test_a_mistake_is_one_line(cli, query, path, said):
    record("a.tape", 5)
    done = cli("sql", query, path)
    assert (done.status, done.out, len(done.err.splitlines())) == (1, "", 1)
    assert said in done.err


def test_the_process_ends_quietly_when_a_scan_is_left_unfinished():
    for name in "ab":
        tape_of((b'"%01000d"' % n for n in range(30_000)), f"{name}.tape")
    assert spawn("sql", "SELECT seq FROM frames LIMIT 1", ".", "--json") == (0, b'{"seq":0}\n', "")
    command = [*PROGRAM, "sql", "FROM frames", ".", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_ctrl_c_ends_a_long_query_quietly():
    query = "COPY (SELECT 1) TO 'begun.csv'; SELECT sum(hash(range)) FROM frames, range(1000000000000)"
    with subprocess.Popen([*PROGRAM, "sql", query, record("a.tape", 5)], stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: os.path.exists("begun.csv"))
            process.send_signal(signal.SIGINT)
            assert (process.wait(20), process.stderr.read()) == (130, b"")
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("absent", "args", "extra"),
    [
        ("duckdb", ["sql", "FROM frames", "a.tape"], "sql"),
        ("pyarrow", ["sql", "FROM frames", "a.tape"], "sql"),
        ("pyarrow", ["export", "a.tape", "-o", "a.parquet"], "arrow"),
        ("dask", ["verify", "a.tape", "--scheduler", "tcp://127.0.0.1:1"], "dask"),
        ("fsspec", ["cat", "memory://a.tape"], "remote"),
    ],
)
def test_a_missing_package_names_its_extra(absent, args, extra):
    record("a.tape", 1)
    program = f"import sys; sys.modules[{absent!r}] = None; from tapehead.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", program, *args], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert f'".[{extra}]"' in done.stderr


@pytest.mark.parametrize(
    ("query", "rows"),
    [("select kind, count(*) from frames group by 1", 6), ("select range as kind from range(25000)", 25_000)],
)
def test_a_result_is_one_table(tmp_path, capfd, query, rows):
    with tapehead.open(tmp_path / "kinds.tape", "a") as tape:
        for n in range(600):
            tape.append(b"1", kind=f"k{n % 6}")
    assert main(["sql", query, str(tmp_path / "kinds.tape")]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert (len(lines), sum("kind" in line for line in lines)) == (rows + 1, 1)


def test_many_tapes_keep_their_order_whichever_way_each_is_read(monkeypatch):
    monkeypatch.setattr(arrow, "_RUN_TAPES_MAX", 4)
    monkeypatch.setattr(arrow, "_RUN_HELD_MAX", 1500)
    os.mkdir("many")
    paths = [tape_of([b"%d" % n * (n % 3 * 200)] * (n % 5), f"many/{'é' * (n % 4)}{n}.tape") for n in range(30)]
    tear(paths[9])
    with connect(paths) as db:
        found = db.sql("SELECT tape, seq, data FROM raw_frames").fetchall()
    assert found == [(path, seq, data) for path, seq, _, _, data in replayed(paths)]
