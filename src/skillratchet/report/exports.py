"""An experiment as flat tables: candidates, decisions and observations."""

from collections.abc import Callable, Iterator
from typing import Literal

from skillratchet.base.tables import escape_formula, write_table
from skillratchet.contracts import events
from skillratchet.contracts.runs import SIDES, Trial
from skillratchet.experiment.submissions import runs_behind
from skillratchet.gate.pairing import PairedCase, pair_runs
from skillratchet.gate.thresholds import is_clipped
from skillratchet.workspace.handle import Workspace

_Verdict = events.Judged | events.TestJudged
_OUTCOMES = {
    (False, True): "repair",
    (True, False): "regression",
    (True, True): "preserved",
    (False, False): "unresolved",
}
TableName = Literal["candidates", "decisions", "observations"]
Row = tuple[object, ...]
_MEASURES = ("score", "tokens", "duration_ms", "cost")


def verdicts(workspace: Workspace) -> Iterator[_Verdict]:
    return (record.event for record in workspace.records if isinstance(record.event, _Verdict))


def _stage_of(event: _Verdict) -> str:
    return event.stage if isinstance(event, events.Judged) else "final_test"


def outcome_of(parent: Trial, candidate: Trial) -> str:
    if parent.passed is None or candidate.passed is None:
        return "error"
    return _OUTCOMES[parent.passed, candidate.passed]


def cases_behind(workspace: Workspace, event: _Verdict) -> list[PairedCase]:
    """The paired cases behind a decision. Empty where the evidence was totals."""
    runs = runs_behind(workspace, event.evidence)
    return pair_runs(*runs).cases if runs else []


def as_csv(header: list[str], rows: list[Row]) -> bytes:
    """A file that a spreadsheet opens as UTF-8, and without running any cell as a formula."""
    cells = [
        [escape_formula(v) if isinstance(v, str) else "" if v is None else str(v) for v in row]
        for row in rows
    ]
    return write_table(header, cells, ",").encode("utf-8-sig")


def _candidates(workspace: Workspace) -> Iterator[Row]:
    for name, candidate in workspace.state.candidates.items():
        staged, diff = candidate.staged, candidate.staged.diff
        yield (
            *(name, candidate.status, staged.hypothesis, staged.parent.fingerprint),
            *(staged.candidate.fingerprint, ", ".join(diff.paths)),
            *(diff.added_lines, diff.deleted_lines),
            *(staged.source, staged.retest_of, staged.new_evidence, candidate.refused_attempts),
        )


def _decisions(workspace: Workspace) -> Iterator[Row]:
    for event in verdicts(workspace):
        decision, statistics = event.decision, event.decision.statistics
        bounds = statistics.bounds
        yield (
            *(event.candidate_id, _stage_of(event), decision.accepted),
            *(decision.route, decision.evidence),
            *(decision.gain, statistics.difference, *(statistics.interval or (None, None))),
            *(statistics.p_value, statistics.method, statistics.cases, statistics.units),
            *decision.paired_outcomes.model_dump().values(),
            *(decision.charged_pairs, " ".join(decision.reasons), event.rules),
            is_clipped(statistics),
            *((bounds.confidence, bounds.at_least, bounds.at_most) if bounds else [None] * 3),
        )


def _observations(workspace: Workspace) -> Iterator[Row]:
    for event in verdicts(workspace):
        for case in cases_behind(workspace, event):
            for number, (parent, candidate) in enumerate(case.pairs(), 1):
                yield (
                    *(event.candidate_id, _stage_of(event), case.id, number, case.family),
                    outcome_of(parent, candidate),
                    *(parent.passed, candidate.passed, parent.error, candidate.error),
                    *[
                        trial.values.get(name)
                        for name in _MEASURES
                        for trial in (parent, candidate)
                    ],
                )


TABLES: dict[str, tuple[list[str], Callable[[Workspace], Iterator[Row]]]] = {
    "candidates": (
        [
            *("candidate_id", "status", "hypothesis", "parent_fingerprint"),
            *("candidate_fingerprint", "paths", "added_lines", "deleted_lines"),
            *("source", "retest_of", "new_evidence", "refused_attempts"),
        ],
        _candidates,
    ),
    "decisions": (
        [
            *("candidate_id", "stage", "accepted", "route", "evidence"),
            *("gain", "difference", "interval_low", "interval_high"),
            *("p_value", "method", "cases", "units"),
            *("repairs", "regressions", "preserved_successes", "unresolved_failures"),
            *("charged_pairs", "reasons", "rules"),
            *("interval_clipped", "bound_confidence", "bound_at_least", "bound_at_most"),
        ],
        _decisions,
    ),
    "observations": (
        [
            *("candidate_id", "stage", "case_id", "trial", "family", "outcome"),
            *(f"{side}_{name}" for name in ("passed", "error", *_MEASURES) for side in SIDES),
        ],
        _observations,
    ),
}
