"""Terminal output of a result or a refusal, for a person."""

import sys
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from skillratchet.contracts import audits, nights, outputs, suites
from skillratchet.contracts.calls import ViewResult
from skillratchet.contracts.checks import CheckPlan, CheckResult
from skillratchet.contracts.nights import ShowResult
from skillratchet.contracts.portfolios import PortfolioResult
from skillratchet.contracts.suites import AddResult, GrowResult, StartResult
from skillratchet.report.terminal import (
    check_view,
    experiment_views,
    portfolio_view,
    tool_views,
    trial_views,
)
from skillratchet.report.terminal.pieces import BAD, DOUBT, Lines, paragraph, plain

Views = Mapping[type[outputs.Output], Callable[[Any], Lines]]
"""For each kind of result, the function that gives its lines."""
_VIEWS: Views = {
    outputs.FingerprintResult: experiment_views.fingerprint,
    outputs.SchemaResult: experiment_views.schema,
    StartResult: tool_views.start,
    outputs.InitResult: experiment_views.init,
    outputs.StageResult: experiment_views.stage,
    outputs.DecideResult: experiment_views.decide,
    outputs.WithdrawResult: experiment_views.withdraw,
    outputs.FinalizeResult: experiment_views.finalize,
    outputs.FinalizePreview: experiment_views.preview,
    outputs.StatusResult: experiment_views.status,
    outputs.DiffResult: experiment_views.diff,
    outputs.CheckoutResult: experiment_views.checkout,
    outputs.LedgerResult: experiment_views.ledger,
    audits.AuditResult: tool_views.audit,
    audits.OverviewResult: tool_views.overview,
    audits.ReportResult: tool_views.report,
    ViewResult: tool_views.view,
    audits.ExportResult: tool_views.export,
    CheckResult: check_view.check,
    CheckPlan: check_view.plan,
    PortfolioResult: portfolio_view.portfolio,
    suites.CompareResult: tool_views.compare,
    suites.PlanResult: tool_views.plan,
    suites.SplitResult: tool_views.split,
    GrowResult: tool_views.grow,
    AddResult: tool_views.add,
    nights.EvaluateResult: experiment_views.evaluate,
    nights.AblateResult: experiment_views.ablate,
    nights.DiagnoseResult: experiment_views.diagnose,
    nights.DisputesResult: experiment_views.disputes,
    ShowResult: trial_views.show,
    nights.RunResult: experiment_views.run,
}


def show(result: outputs.Output, more_views: Views) -> None:
    """Print a result. `more_views` are for the results of packages above this one."""
    if isinstance(result, outputs.DiffResult) and not result.output and not sys.stdout.isatty():
        # A program reads this, so it is the patch's own bytes and nothing else.
        sys.stdout.buffer.write(result.patch.encode())
        _console(sys.stderr).print(plain(f"head {result.head}", "dim"))
        return
    console = _console(sys.stdout)
    view = more_views.get(type(result)) or _VIEWS[type(result)]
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
