"""The trials in imported results. They hold verdicts, and outputs where the file had them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from skillratchet.contracts import events
from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.runs import Run, Trial
from skillratchet.contracts.shown import ShownTrial
from skillratchet.controller.evidence.stored import runs_behind
from skillratchet.evaluation.keeping import kept_text
from skillratchet.rules.matching import CaseIndex
from skillratchet.workspace.handle import Workspace


class _Side(NamedTuple):
    name: str
    arm: str | None
    version: events.Version
    evidence: events.Submission
    position: int


def imported_trials(workspace: Workspace, fingerprint: str) -> dict[str, list[ShownTrial]]:
    """By case id. A run that was given for several decisions is listed once."""
    sealed, seen = CaseIndex(workspace.registry.test.cases, sealed=True), set()
    found = defaultdict[str, list[ShownTrial]](list)
    for side in _sides(workspace):
        evidence = side.evidence
        if evidence.origin != "imported" or side.version.fingerprint != fingerprint:
            continue
        name = (evidence.report, side.arm) if evidence.report else evidence.objects[side.position]
        if name in seen:
            continue
        seen.add(name)
        for case in _run(workspace, side).cases:
            if case.split != "test" and not sealed.find(case):
                found[case.id] += (
                    shown_import(trial, number, f"{side.name} (imported)", side.arm)
                    for number, trial in sorted(case.trials.items())
                )
    return dict(found)


def _sides(workspace: Workspace) -> Iterator[_Side]:
    """Of every event with evidence, but for the final test's."""
    state = workspace.state
    best = state.first_best
    for event in (record.event for record in workspace.records):
        if isinstance(event, events.Initialized) and event.evidence and event.evidence.parent:
            yield _Side("baseline", None, best, event.evidence, 0)
        elif isinstance(event, events.NoiseRecorded) and event.evidence:
            yield _Side("noise", "first", best, event.evidence, 0)
            yield _Side("noise", "second", best, event.evidence, 1)
        elif isinstance(event, events.Judged | events.AttemptRefused):
            candidate = state.candidates[event.candidate_id]
            if isinstance(event, events.AttemptRefused) and candidate.decision:
                continue  # the same results came back, with their gaps filled
            name, staged = purpose_of(event.candidate_id, "validation"), candidate.staged
            yield _Side(name, "parent", staged.parent, event.evidence, 0)
            yield _Side(name, "candidate", staged.candidate, event.evidence, 1)
            best = staged.candidate if isinstance(event, events.Accepted) else best


def _run(workspace: Workspace, side: _Side) -> Run:
    if side.evidence.report:
        runs = runs_behind(workspace, side.evidence)
        return runs[side.position] if runs else Run("report", [])
    return workspace.run(side.evidence.objects[side.position])


def shown_import(trial: Trial, number: int, run: str = "", arm: str | None = None) -> ShownTrial:
    values, tools = trial.values, trial.values.get("tool_calls")
    error = kept_text(trial.error) if trial.error else None
    return ShownTrial(
        trial=number,
        run=run,
        arm=arm,
        passed=trial.passed,
        output=trial.output and kept_text(trial.output),
        error=error or ("The results give it no verdict." if trial.passed is None else None),
        tool_call_count=None if tools is None else int(tools),
        score=values.get("score"),
        tokens=values.get("tokens"),
        cost=values.get("cost"),
        duration_ms=values.get("duration_ms"),
    )
