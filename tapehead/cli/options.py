"""Options that several commands share.

A tape's path stays a plain string and is not checked here, because it may be a URL.
"""

import math
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import click

from tapehead.cli.errors import HAS_WAIT, Failure, Outcome

Command = TypeVar("Command", bound=Callable[..., Any])

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")


def parse_span(text: str) -> float | None:
    """The seconds in `12h` or `1h30m`; None if the text is no such thing."""
    if not text.strip() or _SPAN.sub("", text).strip():
        return None
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _SPAN.findall(text))


class _Span(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    name = "span"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds = parse_span(value) if isinstance(value, str) else float(value)
        if seconds is None:
            self.fail(f"{value!r} is not a length of time such as 90s, 15m, 12h, 30d or 2w.", param, ctx)
        return seconds


class _Time(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value)
        if (span := parse_span(text)) is not None:
            return time.time() - span
        try:
            # Ten digits of Unix seconds can also be read as a date and an hour, so numbers come first.
            seconds = float(text) if not re.fullmatch(r"(19|20)\d{6}", text) else math.nan
        except ValueError:
            seconds = math.nan
        try:
            return seconds if math.isfinite(seconds) else datetime.fromisoformat(text).timestamp()
        except (ValueError, OverflowError):
            self.fail(
                f"{text!r} is not a time. Give an age (12h), a date (2026-03-01, 2026-03-01T09:30Z) or Unix seconds.",
                param,
                ctx,
            )


def _take_wait(ctx: click.Context, param: click.Parameter, seconds: float) -> float:
    ctx.meta[HAS_WAIT] = True
    return 0.0 if math.isnan(seconds) else seconds


SPAN = _Span()  # 12h, as seconds
TIME = _Time()  # an age, an ISO date (local unless it names a zone) or Unix seconds, as Unix seconds

tape = click.argument("path", metavar="TAPE")
paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
kinds = click.option(
    "--kind",
    "kinds",
    metavar="KIND",
    multiple=True,
    callback=lambda ctx, param, value: list(value) or None,
    help="Only frames of this kind. Repeat it for several.",
)
since = click.option("--since", type=TIME, help="Only frames from this time on: 12h, 2026-03-01T09:30.")
until = click.option("--until", type=TIME, help="Only frames before this time.")
wait = click.option(
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    callback=_take_wait,
    default=0.0,
    help="Wait this long if another writer has the tape.",
)
follow = click.option("-f", "--follow", is_flag=True, help="Go on printing frames as they are appended.")
internal = click.option("--internal", is_flag=True, help="Also the tape's own frames, such as repairs.")
max_lines = click.option("--max-lines", type=click.IntRange(min=0), metavar="N", help="Shorten each turn to N lines.")
raw = click.option("--raw", is_flag=True, help="Show a session's frames as they are, not as a conversation.")


def filters(command: Command) -> Command:
    """--kind, --since and --until, passed as replay() takes them: kinds, since, until."""
    return kinds(since(until(command)))


def find_tapes(given: tuple[str, ...], outcome: Outcome | None = None) -> list[str]:
    """The tapes that PATH... names. Finding none is an error, since it is nearly always the wrong folder.

    With an `outcome`, a folder that cannot be listed is reported there, and the search goes on.
    """
    from tapehead.engine import find_tapes

    found = find_tapes(given, on_error=outcome.report if outcome else None)
    if not found:
        raise Failure(f"{', '.join(given)}: no *.tape files here. Check the path.")
    return found
