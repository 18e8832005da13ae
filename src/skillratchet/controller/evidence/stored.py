"""The runs behind a submission that is already stored, whether as runs or inside a report."""

import math
from collections.abc import Iterable

from skillratchet.contracts.events import Spend, Submission
from skillratchet.contracts.reports import PairedReport
from skillratchet.contracts.runs import Run, Trial
from skillratchet.importers.documents import parse_report
from skillratchet.rules.evidence import runs_of_report
from skillratchet.workspace.handle import Workspace


def report_behind(workspace: Workspace, submission: Submission) -> PairedReport | None:
    if submission.report is None:
        return None
    text = workspace.objects.get(submission.report).decode()
    return parse_report(text, "The report", PairedReport)[0]


def runs_behind(workspace: Workspace, submission: Submission) -> list[Run]:
    """The parent's and the candidate's. Totals have none."""
    if report := report_behind(workspace, submission):
        return list(runs_of_report(workspace.rules, report, "The report") or ())
    return [workspace.run(name) for name in submission.objects]


def candidate_trials(workspace: Workspace, submission: Submission) -> list[list[Trial]]:
    runs = runs_behind(workspace, submission)[1:]
    return [list(case.trials.values()) for run in runs for case in run.cases]


def spend_of(runs: Iterable[Run]) -> Spend:
    trials = [trial for run in runs for case in run.cases for trial in case.trials.values()]
    return Spend(calls=len(trials), cost=math.fsum(t.values.get("cost", 0) for t in trials))


def spend_around_the_search(workspace: Workspace) -> dict[str, Spend]:
    """The calls behind an imported baseline and final test. The objective's caps leave them out."""
    start, verdict, spent = workspace.state.start, workspace.state.verdict, {}
    if start.evidence:
        cost = start.metrics.get("total_cost", 0)
        spent["imported baseline"] = Spend(calls=start.valid_pairs, cost=cost)
    if verdict and verdict.evidence.origin != "measured":
        decision, runs = verdict.decision, runs_behind(workspace, verdict.evidence)
        sides = decision.parent_metrics, decision.candidate_metrics
        stated = Spend(
            calls=2 * (decision.valid_pairs + decision.charged_pairs),
            cost=sum(side.get("total_cost", 0) for side in sides),
        )
        spent["imported final test"] = spend_of(runs) if runs else stated
    return spent
