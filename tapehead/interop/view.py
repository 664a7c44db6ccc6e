from tapehead.view import PageTooLargeError, render

__all__ = ["PageTooLargeError", "render"]
