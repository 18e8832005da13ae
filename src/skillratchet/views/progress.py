"""Progress on standard error: a live bar or panel on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.live import Standing
from skillratchet.views.pace import Clock, Pacer
from skillratchet.views.panel import log_line, panel
from skillratchet.views.pieces import plain

LOG_EVERY_S = 30
_LEAST_BAR, _MOST_BAR, _LEAST_LABEL = 6, 30, 8


class Display(Pacer):
    """The work's thread tells it what happens, and another thread draws it."""

    def __init__(self, console: Console, clock: Clock, caps: Options | None = None) -> None:
        super().__init__(clock, caps)
        self._console = console
        self._logged_at = self.pace.started
        self._spinner = Spinner("line")
        self._standing: Standing | None = None

    def note_standing(self, standing: Standing) -> None:
        self._standing = standing

    def log(self, message: str) -> None:
        self._console.print(plain(message), soft_wrap=True)

    def log_if_due(self) -> None:
        pace, now = self.pace, self.clock()
        if now - self._logged_at < LOG_EVERY_S:
            return
        self._logged_at = now
        if self._standing:
            self.log(log_line(self.reading(), self._standing))
        else:
            share = f"{pace.done:,} of {pace.total:,}, " * bool(pace.total)
            self.log(f"{_one_line(pace.label)}: {share}{pace.sentence(now)}.")

    def drawing(self) -> RenderableType:
        """A night gets a panel, and any other work a bar."""
        if self._standing is None:
            return self.bar()
        spinner, console = self._spinner.render(self.clock()), self._console
        return panel(self.reading(), self._standing, spinner, console.options)

    def bar(self) -> RenderableType:
        """One line. In a narrow terminal the bar gives way first, and then the label."""
        pace, now = self.pace, self.clock()
        share = f"{pace.done:,}/{pace.total:,}  " * bool(pace.total)
        label, figures = plain(_one_line(pace.label)), plain(share + pace.sentence(now))
        room = self._console.width - figures.cell_len - len("-  ")
        label.truncate(max(_LEAST_LABEL, room), overflow="ellipsis")
        width = min(_MOST_BAR, room - label.cell_len - 1)
        bar = ProgressBar(pace.total, pace.done, width)
        has_bar = pace.total > 0 and width >= _LEAST_BAR
        cells = [self._spinner.render(now), label, *[bar] * has_bar, figures]
        line = Table.grid(padding=(0, 1))
        for _ in cells:
            line.add_column(no_wrap=True)
        line.add_row(*cells)
        return line


def _one_line(label: str) -> str:
    return " ".join(label.split())


@contextmanager
def progress_display(
    caps: Options | None = None, clock: Clock = time.monotonic
) -> Iterator[Listener]:
    """It leaves only its log lines behind, and short work writes nothing to a log."""
    console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)
    display = Display(console, clock, caps)
    # A CI service may ask for colour, which rich takes for a terminal.
    if sys.stderr.isatty() and console.is_interactive:
        with Live(
            console=console, get_renderable=display.drawing, transient=True, redirect_stdout=False
        ):
            yield display
        return
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(0.25):
            display.log_if_due()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield display
    finally:
        is_over.set()
        watcher.join()
