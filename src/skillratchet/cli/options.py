"""Flags that several commands share, and printing a result as JSON or for a person."""

import dataclasses
import functools
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, NamedTuple, cast

import click

from skillratchet.base.arguments import optional_path
from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.clients import agent_forms
from skillratchet.contracts.outputs import Output
from skillratchet.contracts.runs import SPLITS, Selection

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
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
AGENT_FORMS = f"{agent_forms()} or a file"
grader = click.option(
    "--grader",
    type=click.Choice(["exact", "contains", "regex", "numeric", "json_schema"]),
    help="For cases that have only an `expected`. Default: chosen from those.",
)
call_timeout = click.option(
    "--timeout", type=float, metavar="S", help="For each call. Default: 300."
)


class Checked(NamedTuple):
    """A result whose check may have failed, which is exit status 3."""

    result: Output
    failed: bool


class InOrder(click.Group):
    """A group that lists its subcommands in the order in which they were defined."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _all(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda c, d: d(c), reversed(decorators), command)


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
asking = _all(
    click.option("--jobs", type=int, default=4, metavar="N", help="Calls at a time. Default: 4."),
    click.option("--timeout", type=float, default=300, metavar="S", help="For each. Default: 300."),
)


no_sandbox = click.option(
    "--no-sandbox", is_flag=True, help="Let trials read the answers. Claims say so."
)
agent_and_cases = _all(
    click.option("--agent", metavar="AGENT", help=f"What runs the cases: {AGENT_FORMS}."),
    click.option("--judge", metavar="AGENT", help="Grades criteria in words. Default: the agent."),
    click.option("--user", metavar="AGENT", help="Plays a case's user. Default: the judge."),
    click.option("--cases", metavar="FILE", help="A file or a folder. Default: the skill's own."),
    grader,
    click.option("--siblings", metavar="DIR", help="Other skills, to install beside this one."),
    click.option("--sandbox", is_flag=True, help="Confine each trial to its own folder."),
    no_sandbox,
    call_timeout,
)
_caps = _all(
    click.option("--max-calls", type=int, metavar="N", help="For this command, retries included."),
    click.option("--max-cost", type=float, metavar="X", help="For this command."),
    click.option("--max-minutes", type=float, metavar="N", help="Stop after this long."),
)
_calling_flags = _all(
    click.option("--jobs", type=int, metavar="N", help="Calls at a time. Default: 1."),
    _caps,
    click.option("--scheduler", metavar="ADDRESS", help="Send the calls to this Dask scheduler."),
    click.option("--objective", metavar="FILE", help="The objective, if it is new or has moved."),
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


class _Progress:
    """Stands in for a `Listener`, and starts the display at the first call of any method."""

    def __init__(self, stack: ExitStack, caps: Options | None = None) -> None:
        self._stack, self._caps = stack, caps

    @functools.cached_property
    def _display(self) -> Listener:
        from skillratchet.report.terminal.progress_panel import progress_display

        return self._stack.enter_context(progress_display(self._caps))

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *args, **kwargs: getattr(self._display, method)(*args, **kwargs)


def with_progress(command: Command) -> Command:
    """Passes the progress display on as `listener`, for a command that has no caps."""

    @functools.wraps(command)
    def displayed(**flags: Any) -> Any:
        with ExitStack() as stack:
            return command(listener=_Progress(stack), **flags)

    return displayed


def _passing_options(command: Command, parameter: str) -> Command:
    """Gathers the flags about calls, and a progress display, into one `Options` for `parameter`."""

    @functools.wraps(command)
    def gathered(objective: str | None = None, **flags: Any) -> Any:
        names = ("jobs", "max_calls", "max_cost", "max_minutes", "scheduler")
        chosen = {name: flags.pop(name) for name in names if name in flags}
        with ExitStack() as stack:
            listener = cast(Listener, _Progress(stack, Options(**chosen)))
            given = Options(objective_file=optional_path(objective), listener=listener, **chosen)
            return command(**{parameter: given}, **flags)

    return gathered


def calling(command: Command) -> Command:
    """Adds the flags that say how to make calls, and passes them on as one `calling`."""
    return _calling_flags(_passing_options(command, "calling"))


def capped(command: Command) -> Command:
    """As `calling`, for a command with no objective that a person waits for. Passes `options`."""
    jobs = click.option("--jobs", type=int, metavar="N", help="Calls at a time. Default: 4.")
    return _all(jobs, _caps)(_passing_options(command, "options"))


def workspaces(command: Command) -> Command:
    """Takes `--workspace` any number of times, or paths as a shell's `*` gives them."""

    @functools.wraps(command)
    def gathered(workspace: tuple[str, ...], paths: tuple[str, ...], **flags: Any) -> Any:
        # A `*` also brings the custody file and any README.
        listed = [
            path for path in paths if not os.path.isfile(path) or path.lower().endswith(".zip")
        ]
        if not workspace and not listed:
            raise click.UsageError("Give --workspace, or the paths of workspaces.")
        return command(
            workspaces=[*workspace, *listed], several=len(workspace + paths) > 1, **flags
        )

    flag = click.option("--workspace", multiple=True, metavar="DIR", help="An experiment's folder.")
    return _all(click.argument("paths", nargs=-1, metavar="[WORKSPACES]..."), flag)(gathered)


def example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def command_with_example(*lines: str) -> Callable[[Command], click.Command]:
    return click.command(epilog=example(*lines))


def wants_json(arguments: Sequence[str]) -> bool:
    """Whether to print JSON. It is read from the raw arguments, which may fail to parse."""
    joined = [f"{flag}={value}" for flag, value in pairwise(arguments) if flag == "--format"]
    chosen = [a for a in (*arguments, *joined) if a in ("--format=json", "--format=text")]
    return chosen[-1].endswith("json") if chosen else not sys.stdout.isatty()


def print_result(result: Output, *, as_json: bool) -> None:
    if as_json:
        body = result.model_dump(by_alias=True)
        print(json.dumps({"ok": True, "event": result.event, **body}, allow_nan=False))
    else:
        from skillratchet.release import release_views
        from skillratchet.report.terminal.printer import show

        show(result, release_views.VIEWS)


def print_error(code: str, message: str, details: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        error = {"code": code, "message": message, "details": details}
        print(json.dumps({"ok": False, "error": error}, default=str))
    else:
        from skillratchet.report.terminal.printer import show_error

        show_error(code, message)
