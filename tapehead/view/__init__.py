"""A tape as one self-contained web page. docs/view.md is the manual."""

from tapehead.view.entries import PageTooLargeError, describe_voids
from tapehead.view.page import render

__all__ = ["PageTooLargeError", "describe_voids", "render"]
