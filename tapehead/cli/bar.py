"""A progress bar on standard error, which waits a moment so that short work never loads rich."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REDRAW_SECONDS = 0.1
_ERASE_LINE = "\r\x1b[2K"


class Bar:
    """Its own thread draws it, so it moves during one long call too."""

    def __init__(self, title: str, total: float | None, delay: float) -> None:
        self._done = 0.0
        self._drawn = False
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(title, total, delay), daemon=True)
        self._thread.start()

    def advance(self, amount: float) -> None:
        self._done += amount

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Keep the bar off the screen while a line is printed."""
        with self._lock:
            if self._drawn:
                print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
                self._drawn = False
            yield

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        with self.aside():
            pass

    def _run(self, title: str, total: float | None, delay: float) -> None:
        if self._closing.wait(delay):
            return
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        if console.is_dumb_terminal:
            return
        clock = progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn()
        name = progress.TextColumn("{task.description}", markup=False)
        bar = progress.Progress(name, progress.BarColumn(), progress.TaskProgressColumn(), clock, console=console)
        task = bar.add_task(title, total=total)
        while not self._closing.wait(_REDRAW_SECONDS):
            bar.update(task, completed=self._done)
            with console.capture() as captured:
                console.print(bar.get_renderable())
            with self._lock:
                print(_ERASE_LINE + captured.get().split("\n")[0], end="", file=sys.stderr, flush=True)
                self._drawn = True
