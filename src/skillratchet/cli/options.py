"""Flags that several commands share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from skillratchet.contracts.outputs import Output
from skillratchet.contracts.runs import SPLITS, Selection

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class Checked(NamedTuple):
    """A result whose check may have failed, which is exit status 3."""

    result: Output
    failed: bool


def _all(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda c, d: d(c), reversed(decorators), command)


output_format = click.option(
    "--format",
    type=click.Choice(["json", "text"]),
    expose_value=False,
    help="Default: text on a terminal, JSON when piped.",
)
workspace = click.option(
    "--workspace", required=True, metavar="DIR", help="The experiment's folder."
)
live_skill = click.option(
    "--skill-root", metavar="DIR", help="The live skill; warns if it was edited by hand."
)
exit_code = click.option("--exit-code", is_flag=True, help="Exit 3 if the verdict is negative.")
unit = click.option(
    "--unit",
    type=click.Choice(["case", "family"]),
    help="The independent unit. Default: family, where cases have one.",
)
split = click.option("--split", type=click.Choice(SPLITS), help="Use only this split's cases.")
custody = _all(
    click.option(
        "--custody",
        metavar="FILE",
        help="The record of spent tests. Default: beside the workspace.",
    ),
    click.option("--reuse-test", metavar="REASON", help="Use a spent test set anyway. Recorded."),
)
evidence = _all(
    click.option("--report", metavar="FILE", help="A paired summary report."),
    click.option("--parent-results", metavar="PATH", help="The parent's per-case results."),
    click.option("--candidate-results", metavar="PATH", help="The candidate's per-case results."),
)
_selection_flags = _all(
    click.option("--parent-arm", metavar="NAME", help="The parent's arm, in a file with several."),
    click.option("--candidate-arm", metavar="NAME", help="The candidate's arm."),
    click.option("--scorer", metavar="NAME", help="The scorer, in a file with several."),
    click.option("--id-column", metavar="NAME", help="A table's column of case ids."),
    click.option("--pass-column", metavar="NAME", help="A table's column of verdicts or scores."),
    click.option("--arm-column", metavar="NAME", help="A long table's column of arm names."),
    click.option("--pass-at", type=float, metavar="X", help="Scores of X or more pass."),
)


def selection(command: Command) -> Command:
    """Adds the flags that choose from a result file, and passes them on as one `selection`."""

    @functools.wraps(command)
    def gathered(**flags: Any) -> Any:
        chosen = {field.name: flags.pop(field.name) for field in dataclasses.fields(Selection)}
        return command(selection=Selection(**chosen), **flags)

    return _selection_flags(gathered)


def example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)
