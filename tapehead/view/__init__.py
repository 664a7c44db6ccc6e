"""Tapes as self-contained web pages. docs/view.md is the manual."""

from tapehead.view.entries import PageTooLargeError
from tapehead.view.folder import INDEX, Folder
from tapehead.view.losses import describe_voids
from tapehead.view.page import render

__all__ = ["INDEX", "Folder", "PageTooLargeError", "describe_voids", "render"]
