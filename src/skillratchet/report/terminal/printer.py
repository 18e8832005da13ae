"""Terminal output of a result or a refusal, for a person."""

import inspect
import sys
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from skillratchet.contracts import outputs
from skillratchet.report.terminal import check_view, experiment_views, tool_views, trial_views
from skillratchet.report.terminal.pieces import BAD, DOUBT, Lines, paragraph, plain

Views = Mapping[type[outputs.Output], Callable[[Any], Lines]]
"""For each kind of result, the function that gives its lines."""


def _view_of(result: outputs.Output) -> Callable[[Any], Lines]:
    """The public function of a module of views whose `result` parameter is of this kind."""
    return next(
        function
        for module in (check_view, experiment_views, tool_views, trial_views)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_") and function.__annotations__.get("result") is type(result)
    )


def show(result: outputs.Output, more_views: Views) -> None:
    """Print a result. `more_views` are for the results of packages above this one."""
    if isinstance(result, outputs.DiffResult) and not result.output and not sys.stdout.isatty():
        # A program reads this, so it is the patch's own bytes and nothing else.
        sys.stdout.buffer.write(result.patch.encode())
        _console(sys.stderr).print(plain(f"head {result.head}", "dim"))
        return
    console = _console(sys.stdout)
    view = more_views.get(type(result)) or _view_of(result)
    for line in chain(view(result), _ending(result)):
        console.print(line, soft_wrap=isinstance(line, Text))


def _ending(result: outputs.Output) -> Lines:
    for notice in result.warnings:
        yield Text.assemble(("warning: ", DOUBT), plain(notice.message))
    for position, step in enumerate(getattr(result, "next_steps", [])):
        yield ""
        yield paragraph(step.purpose) if position else paragraph(f"Next: {step.purpose}", "bold")
        yield from (plain(f"  {line}", "cyan") for line in step.commands)
    if head := getattr(result, "head", None):
        yield plain(f"head {head}", "dim")


def show_error(code: str, message: str) -> None:
    _console(sys.stderr).print(
        Text.assemble((f"error ({code}): ", BAD), plain(message)), soft_wrap=True
    )


def _console(stream: TextIO) -> Console:
    width = None if stream.isatty() else 100
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)
