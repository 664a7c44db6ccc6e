"""A tape as one self-contained web page. docs/view.md is the manual."""

from tapehead.interop.view.entries import PageTooLargeError
from tapehead.interop.view.page import render

__all__ = ["PageTooLargeError", "render"]
