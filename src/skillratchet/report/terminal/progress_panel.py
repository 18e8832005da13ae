"""Progress on standard error: a live bar or panel on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from skillratchet.contracts.calls import Listener, Options, ProgressReading, SearchStanding
from skillratchet.experiment.metric_text import unit_of
from skillratchet.report.sentences import activity
from skillratchet.report.sentences.activity import Clock, Pacer
from skillratchet.report.terminal.pieces import plain

_LEADING, _TRAILING = 3, 2
LOG_EVERY_S = 30
_LEAST_BAR, _MOST_BAR, _MOST_PANEL_BAR, _LEAST_LABEL = 6, 30, 24, 8
_ROOMY = 70
_INDENT = "  "
_ASCII_ARROWS = str.maketrans("▲▼", "^v")
_COLOURS = {"rising": "green", "falling": "red", "": ""}


def log_line(reading: ProgressReading, standing: SearchStanding) -> str:
    step = activity.step_words(reading.label)
    share = f": {reading.done:,} of {reading.total:,}" if reading.total else ""
    sentences = [
        ", ".join(filter(None, [step + share, activity.step_time(reading)])),
        ", ".join(activity.spending(reading)),
        activity.best_so_far(standing),
    ]
    return ". ".join(sentences) + "."


def panel(
    reading: ProgressReading,
    standing: SearchStanding,
    spinner: RenderableType,
    screen: ConsoleOptions,
) -> RenderableType:
    """No line wraps. A narrow terminal loses the bar first, and a low one loses the edits."""
    width, height = screen.size
    best = activity.best_so_far(standing)
    lines = [
        *(plain(line) for line in _packed(activity.spending(reading), width - len(_INDENT))),
        *(plain(line) for line in _packed(best.split(", ", 1), width - len(_INDENT))),
    ]
    edits = list(_edit_lines(standing, width))
    if len(lines) + len(edits) + 2 <= height:
        lines += edits
    if screen.ascii_only:
        for line in lines:
            line.plain = line.plain.translate(_ASCII_ARROWS)
    cut = [Text(_INDENT, no_wrap=True, overflow="ellipsis") + line for line in lines]
    return Group(_step_line(reading, spinner, width), *cut)


def _packed(phrases: list[str], width: int) -> list[str]:
    """As few lines as will hold them, with no phrase split."""
    lines = phrases[:1]
    for phrase in phrases[1:]:
        if len(joined := f"{lines[-1]}, {phrase}") <= width:
            lines[-1] = joined
        else:
            lines.append(phrase)
    return lines


def _step_line(reading: ProgressReading, spinner: RenderableType, width: int) -> RenderableType:
    label = plain(activity.step_words(reading.label), "bold")
    share = f"{reading.done:,}/{reading.total:,}" if reading.total else ""
    figures = f"{share}  {activity.step_time(reading)}".strip()
    if len(f"- {label} {figures}") > width:
        figures = share
    return _row(spinner, label, figures, reading, width, least_label=1, most_bar=_MOST_PANEL_BAR)


def _row(
    spinner: RenderableType,
    label: Text,
    figures: str,
    reading: ProgressReading,
    width: int,
    least_label: int = _LEAST_LABEL,
    most_bar: int = _MOST_BAR,
) -> Table:
    """One line. In a narrow terminal the bar gives way first, and then the label."""
    room = width - len(f"-  {figures}")
    label.truncate(max(least_label, room), overflow="ellipsis")
    bar_width = min(most_bar, room - label.cell_len - 1)
    cells = [spinner, label]
    if reading.total > 0 and bar_width >= _LEAST_BAR:
        cells.append(ProgressBar(reading.total, reading.done, bar_width))
    if figures:
        cells.append(plain(figures))
    line = Table.grid(*(Column(no_wrap=True) for _ in cells), padding=(0, 1))
    line.add_row(*cells)
    return line


def _edit_lines(standing: SearchStanding, width: int) -> Iterator[Text]:
    shown = activity.extremes(standing, _LEADING, _TRAILING)
    if not shown:
        return
    heading = f"Edits' estimated effects, in {unit_of(standing.metric)}"
    if len(shown) < len(standing.edits) and width >= _ROOMY:
        heading += f" (the first and last of {len(standing.edits)})"
    yield plain(f"{heading}:", "dim")
    lines = [activity.edit_line(trend, standing.metric) for trend in shown]
    effects, moves = max(len(line.effect) for line in lines), max(len(line.move) for line in lines)
    for trend, line in zip(shown, lines, strict=True):
        yield Text.assemble(
            f"{trend.id} {line.effect:>{effects}} ",
            (f"{line.move:<{moves}} ", _COLOURS[line.way]),
            (f"({line.fate}) " if line.fate and width >= _ROOMY else "", "dim"),
            plain(" ".join(trend.hypothesis[:400].split())),
        )


class Display(Pacer):
    """The work's thread tells it what happens, and another thread draws it."""

    def __init__(self, console: Console, clock: Clock, caps: Options | None = None) -> None:
        super().__init__(clock, caps)
        self._console = console
        self._logged_at = self.started
        self._spinner = Spinner("line")
        self._standing: SearchStanding | None = None

    def note_standing(self, standing: SearchStanding) -> None:
        self._standing = standing

    def log(self, message: str) -> None:
        self._console.print(plain(message), soft_wrap=True)

    def log_if_due(self) -> None:
        if self.clock() - self._logged_at < LOG_EVERY_S:
            return
        self._logged_at, reading = self.clock(), self.reading()
        if self._standing:
            self.log(log_line(reading, self._standing))
        else:
            share = f"{reading.done:,} of {reading.total:,}, " if reading.total else ""
            self.log(f"{_one_line(reading.label)}: {share}{activity.pace_sentence(reading)}.")

    def drawing(self) -> RenderableType:
        """A night gets a panel, and any other work a bar."""
        if self._standing is None:
            return self.bar()
        spinner, console = self._spinner.render(self.clock()), self._console
        return panel(self.reading(), self._standing, spinner, console.options)

    def bar(self) -> RenderableType:
        reading, spinner = self.reading(), self._spinner.render(self.clock())
        share = f"{reading.done:,}/{reading.total:,}  " if reading.total else ""
        label, figures = plain(_one_line(reading.label)), share + activity.pace_sentence(reading)
        return _row(spinner, label, figures, reading, self._console.width)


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
