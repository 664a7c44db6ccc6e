import enum
import gc
import json
from collections import OrderedDict
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapehead
from tapehead.format.jsontext import dumps, loads
from tests.limits import CAN_CAP_MEMORY

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def both_ways(data):
    value = loads(data)
    assert repr(tapehead.Frame(0, 0, "a", data).json()) == repr(value)
    return value


@given(values)
def test_a_value_comes_back_with_its_types_and_key_order(value):
    assert repr(both_ways(dumps(value))) == repr(value)


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, [10**100], "\ud83d", {"\udc00é": ["\\\ud800", 10**30]}])
def test_big_integers_and_lone_surrogates_are_kept(value):
    assert repr(both_ways(dumps(value))) == repr(value)


@pytest.mark.parametrize(
    "text",
    [
        '{"b":1,"a":2,"b":3}',
        "[18446744073709551616,-9223372036854775809,-0,-0.0,1.0,1E2]",
        "[5e-324,2.2250738585072011e-308,1.7976931348623157e308,9007199254740993.0,0.1e-400]",
        '["\\ud83d\\ude00","\\ude00\\ud83d","\\u0000"]',
        '[{"a":' * 200 + "1" + "}]" * 200,
    ],
    ids=["duplicate keys", "integers", "floats", "surrogates", "nesting"],
)
def test_a_text_reads_as_the_standard_library_reads_it(text):
    """Some faster libraries round big integers or limit nesting."""
    assert repr(both_ways(text.encode())) == repr(json.loads(text))


def test_subclasses_are_their_plain_values():
    moved = OrderedDict(a=enum.IntEnum("N", "one").one, b=(enum.StrEnum("S", "x").x,))
    moved.move_to_end("a")
    assert dumps(moved) == b'{"b":["x"],"a":1}'


loop = []
loop.append(loop)


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], b"x", {"a": {1}}, {1: 2}, date.min, object(), loop])
def test_what_json_cannot_hold_is_refused_before_it_is_written(path, value):
    with tapehead.open(path, "x") as tape:
        with pytest.raises((TypeError, ValueError), match=r"JSON|itself"):
            tape.append_json(value)
        assert len(tape) == 0


@pytest.mark.parametrize(
    "data", [b"", b"{", b"NaN", b'{"a":NaN,"a":1}', b"1e999", b'"\xff"', b"{}{}", b"[" * 100_000, b"1\0"], ids=len
)
def test_what_is_not_json_is_a_value_error(data):
    with pytest.raises(ValueError):
        loads(data)
    with pytest.raises(ValueError):
        tapehead.Frame(0, 0, "a", data).json()


def test_a_byte_order_mark_is_passed_over():
    assert both_ways(b'\xef\xbb\xbf{"a":1}\r') == {"a": 1}


@pytest.mark.parametrize("number", ["1e309", "-2E+400", "9" * 309 + ".0", "NaN", "-Infinity"], ids=len)
@pytest.mark.parametrize("shape", ["%s", "[%s,1]", '{"a":"b","c":[0,{"d":%s}]}'])
def test_a_number_that_is_not_finite_is_refused_wherever_it_lies(number, shape):
    with pytest.raises(ValueError, match=r"too large|not JSON"):
        tapehead.Frame(0, 0, "a", (shape % number).encode()).json()


@pytest.mark.parametrize("data", [b"[1]", b"[", b"1e999"])
def test_parsing_leaves_the_garbage_collector_as_it_was(data):
    try:
        for switch, enabled in ((gc.disable, False), (gc.enable, True)):
            switch()
            with suppress(ValueError):
                tapehead.Frame(0, 0, "a", data).json()
            assert gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.mark.skipif(not CAN_CAP_MEMORY, reason="memory cannot be limited here")
def test_a_payload_that_does_not_fit_in_memory_raises(run):
    code = """
        import resource
        frame = tapehead.Frame(0, 0, "a", b"[" + b'{"a":1},' * 1_500_000 + b"1]")
        resource.setrlimit(resource.RLIMIT_DATA, (160_000_000,) * 2)
        try:
            frame.json()
        except MemoryError:
            print("refused", end="")
    """
    assert run(code) == "refused"
