"""All of tapehead's JSON. msgspec does the work, and the standard library takes what msgspec cannot.

`Frame.json` tries jiter first, which is quicker. See cext/python/json_parse.c.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn, TypeVar

import jiter
import msgspec.json

from tapehead._native import bind_json, check_json

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class NestingError(ValueError):
    """A JSON text is nested more deeply than Python can parse."""


def dumps(value: object) -> bytes:
    """Compact UTF-8 that `loads` turns back into an equal value, with tuples as lists.

    Raises TypeError or ValueError for what JSON cannot hold: NaN, bytes, sets, keys that are not text.
    """
    return dumps_parsed(value) if check_json(value) else _dumps_slowly(value)


def dumps_parsed(value: object) -> bytes:
    """`dumps` for a value that came out of `loads`, and so needs no check and may nest past the limit of `dumps`."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _dumps_slowly(value)


def _dumps_slowly(value: object) -> bytes:
    import json

    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Only a lone surrogate fails to encode, and its backslash form is JSON's own escape.
    return text.encode("utf-8", "backslashreplace")


def dumps_coercing(value: object) -> bytes:
    """As `dumps`, but numbers among the keys become text, as they do in the frameworks' own stores."""
    try:
        return dumps(value)
    except TypeError:
        import json

        return dumps(json.loads(json.dumps(value)))


def dumps_indented(value: object, indent: str) -> str:
    """For a file that people edit."""
    import json

    return json.dumps(value, indent=indent, ensure_ascii=False)


def loads(data: bytes | str) -> Any:
    """The value of a JSON text, which may start with a byte order mark. Raises ValueError."""
    try:
        return _decode(data)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _loads_slowly(data)


def is_json(data: bytes | str) -> bool:
    try:
        loads(data)
    except ValueError:
        return False
    return True


def loads_whole(text: str) -> Any:
    """`loads` for a file that will be written back. Raises ValueError if writing it back would lose or change data."""
    import json

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice, and one of the values would be lost")
        return found

    value = json.loads(text, object_pairs_hook=once_each)
    dumps(value)  # refuses NaN and numbers too large to write back
    return value


def loader(shape: type[T]) -> Callable[[bytes | memoryview], T]:
    """A quick `loads` straight into a Struct, which skips the keys that the Struct lacks.

    It raises msgspec.DecodeError, ValueError or RecursionError for a text of another shape, and also for a lone
    surrogate or a byte order mark. So a failure does not prove the text bad: try `loads` next.
    """
    return msgspec.json.Decoder(shape).decode


def loads_at(text: str, position: int) -> tuple[Any, int]:
    """The value that starts at a position, and where it ends. Raises ValueError or RecursionError.

    It is for other programs' files: strings may hold raw control characters, and NaN and infinity become None.
    """
    return _lenient()(text, position)


@cache
def _lenient() -> Callable[[str, int], tuple[Any, int]]:
    import json

    def number(digits: str) -> float | None:
        return value if math.isfinite(value := float(digits)) else None

    return json.JSONDecoder(strict=False, parse_float=number, parse_constant=number).raw_decode


def _loads_slowly(data: bytes | str) -> Any:
    import json

    text = data if isinstance(data, str) else str(data, "utf-8")
    try:
        return json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse, parse_float=_finite)
    except RecursionError:
        raise NestingError("the JSON is nested too deeply") from None


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError("a number is too large for a float")
    return number


bind_json(jiter.from_json, loads)
