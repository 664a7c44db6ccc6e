"""Tells a URL from a local path."""

import re


def is_url(path: str) -> bool:
    return "://" in path and re.match(r"[A-Za-z][\w+.:-]*://", path) is not None
