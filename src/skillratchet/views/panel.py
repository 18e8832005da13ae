"""A night on a terminal, in a few lines, and the same as one plain line for a log."""

from collections.abc import Iterator

from rich.console import ConsoleOptions, Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from skillratchet.contracts.live import Reading, Standing
from skillratchet.views import activity
from skillratchet.views.pieces import plain

_LEADING, _TRAILING = 3, 2
_LEAST_BAR, _MOST_BAR = 6, 24
_ROOMY = 70
_INDENT = "  "
_ASCII_ARROWS = str.maketrans("▲▼", "^v")
_COLOURS = {"rising": "green", "falling": "red", "": ""}


def log_line(reading: Reading, standing: Standing) -> str:
    step = activity.step_words(reading.label)
    share = f": {reading.done:,} of {reading.total:,}" * bool(reading.total)
    sentences = [
        ", ".join(filter(None, [step + share, activity.step_time(reading)])),
        ", ".join(activity.spending(reading)),
        activity.best_so_far(standing),
    ]
    return ". ".join(sentences) + "."


def panel(
    reading: Reading, standing: Standing, spinner: RenderableType, screen: ConsoleOptions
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


def _step_line(reading: Reading, spinner: RenderableType, width: int) -> RenderableType:
    label = plain(activity.step_words(reading.label), "bold")
    share = f"{reading.done:,}/{reading.total:,}" * bool(reading.total)
    figures = f"{share}  {activity.step_time(reading)}".strip()
    if len(f"- {label} {figures}") > width:
        figures = share
    room = width - len(f"-  {figures}")
    label.truncate(max(1, room), overflow="ellipsis")
    bar_width = min(_MOST_BAR, room - label.cell_len - 1)
    has_bar = reading.total > 0 and bar_width >= _LEAST_BAR
    bar = ProgressBar(reading.total, reading.done, bar_width)
    cells = [spinner, label, *[bar] * has_bar, *[plain(figures)] * bool(figures)]
    line = Table.grid(padding=(0, 1))
    for _ in cells:
        line.add_column(no_wrap=True)
    line.add_row(*cells)
    return line


def _edit_lines(standing: Standing, width: int) -> Iterator[Text]:
    shown = activity.extremes(standing, _LEADING, _TRAILING)
    if not shown:
        return
    heading = f"Edits' estimated effects, in {activity.effect_unit(standing)}"
    which = f" (the first and last of {len(standing.edits)})" * (len(shown) < len(standing.edits))
    yield plain(f"{heading}{which * (width >= _ROOMY)}:", "dim")
    lines = [activity.edit_line(trend, standing.metric) for trend in shown]
    effects, moves = max(len(line.effect) for line in lines), max(len(line.move) for line in lines)
    for trend, line in zip(shown, lines, strict=True):
        yield Text.assemble(
            f"{trend.id} {line.effect:>{effects}} ",
            (f"{line.move:<{moves}} ", _COLOURS[line.way]),
            (f"({line.fate}) " if line.fate and width >= _ROOMY else "", "dim"),
            plain(" ".join(trend.hypothesis[:400].split())),
        )
