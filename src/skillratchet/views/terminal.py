"""Printing a result or a refusal for a person."""

import sys
from collections.abc import Callable
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from skillratchet.contracts import analyses, audits, criteria, field_steps, nights, outputs, review
from skillratchet.contracts.checks import CheckResult
from skillratchet.contracts.growing import GrowResult
from skillratchet.contracts.live import ViewResult
from skillratchet.contracts.shown import ShowResult
from skillratchet.contracts.starts import StartResult
from skillratchet.views import ablation, controller, release, serving
from skillratchet.views import analyses as analysis_views
from skillratchet.views import audits as audit_views
from skillratchet.views import checks as check_views
from skillratchet.views import growing as growing_views
from skillratchet.views import nights as night_views
from skillratchet.views import shown as shown_views
from skillratchet.views import starts as start_views
from skillratchet.views.pieces import BAD, DOUBT, Lines, next_steps, plain

_VIEWS: dict[type[outputs.Output], Callable[[Any], Lines]] = {
    outputs.FingerprintResult: controller.fingerprint,
    outputs.SchemaResult: controller.schema,
    StartResult: start_views.start,
    outputs.InitResult: controller.init,
    outputs.StageResult: controller.stage,
    outputs.DecideResult: controller.decide,
    outputs.WithdrawResult: controller.withdraw,
    outputs.FinalizeResult: controller.finalize,
    outputs.FinalizePreview: controller.preview,
    outputs.StatusResult: controller.status,
    outputs.DiffResult: controller.diff,
    outputs.CheckoutResult: controller.checkout,
    outputs.LedgerResult: controller.ledger,
    audits.AuditResult: audit_views.audit,
    audits.OverviewResult: audit_views.overview,
    audits.ReportResult: audit_views.report,
    ViewResult: serving.view,
    audits.ExportResult: audit_views.export,
    CheckResult: check_views.check,
    analyses.CompareResult: analysis_views.compare,
    analyses.PlanResult: analysis_views.plan,
    analyses.SplitResult: analysis_views.split,
    GrowResult: growing_views.grow,
    nights.EvaluateResult: night_views.evaluate,
    nights.AblateResult: ablation.ablate,
    nights.DiagnoseResult: night_views.diagnose,
    nights.DisputesResult: night_views.disputes,
    ShowResult: shown_views.show,
    nights.RunResult: night_views.run,
    field_steps.FieldResult: release.field,
    field_steps.ReleaseRecord: release.release_record,
    criteria.VerifyResult: release.verify,
    criteria.QuestionsResult: release.questions,
    review.LensesResult: release.lenses,
    review.ReviewResult: release.reviewed,
}


def _console(stream: TextIO) -> Console:
    width = None if stream.isatty() else 100
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def show(result: outputs.Output) -> None:
    if isinstance(result, outputs.DiffResult) and not result.output and not sys.stdout.isatty():
        # A program reads this, so it is the patch's own bytes and nothing else.
        sys.stdout.buffer.write(result.patch.encode())
        _console(sys.stderr).print(plain(f"head {result.head}", "dim"))
        return
    console = _console(sys.stdout)
    for line in _VIEWS[type(result)](result):
        console.print(line, soft_wrap=isinstance(line, Text))
    for notice in result.warnings:
        console.print(Text.assemble(("warning: ", DOUBT), plain(notice.message)), soft_wrap=True)
    for line in next_steps(getattr(result, "next_steps", [])):
        console.print(line, soft_wrap=isinstance(line, Text))
    if head := getattr(result, "head", None):
        console.print(plain(f"head {head}", "dim"), soft_wrap=True)


def show_error(code: str, message: str) -> None:
    _console(sys.stderr).print(
        Text.assemble((f"error ({code}): ", BAD), plain(message)), soft_wrap=True
    )
