"""The rules of the one-shot final test. The audit applies these again."""

import math
from collections.abc import Sequence
from dataclasses import replace

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.cases import CaseEntry, CaseSet
from skillratchet.contracts.events import Finalized, Submission, TestFailed, TestJudged, TestOpened
from skillratchet.contracts.outputs import TestPower
from skillratchet.contracts.runs import Trial
from skillratchet.experiment.caveats import gate_decision
from skillratchet.experiment.evidence_checks import evidence_of
from skillratchet.experiment.exposure import exposure_notices
from skillratchet.experiment.required_evidence import shortfall
from skillratchet.experiment.submissions import candidate_trials
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import promotion
from skillratchet.gate.case_identity import entry_of
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.holdout import trials_for_a_proof
from skillratchet.gate.pairing import PairedCase, count_units, pair_runs
from skillratchet.gate.thresholds import final_outcome, final_thresholds, is_modelled
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State

_Cases = Sequence[CaseEntry] | Sequence[PairedCase]
_JUDGED_PAIR = 8
"""The most calls for two trials and one judge, with its control for length."""


def require_ready(state: State) -> str:
    """The id of the candidate to test."""
    if state.verdict:
        raise Refusal(
            "test_already_used",
            f"The final test is spent, and its outcome was `{state.verdict.outcome}`. `checkout "
            f"best` gives the skill either way. {state.next_step()}",
            outcome=state.verdict.outcome,
        )
    if state.best_id is None or state.best == state.baseline:
        draft = ""
        if state.has_one_holdout and state.pool.draft:
            draft = " The draft is not ready, and `status` says why. `run` again, or `stage` it."
        raise Refusal(
            "no_candidate_change",
            "The best version is still the baseline, so there is nothing to test. The test is "
            f"unspent.{draft}",
        )
    lacking = {kind: why for kind in state.objective.requires if (why := shortfall(state, kind))}
    if lacking:
        causes = "; ".join(f"`{kind}`: {why}" for kind, why in lacking.items())
        raise Refusal(
            "required_evidence_missing",
            f"{state.best_id} lacks evidence that the objective requires ({causes}). The test is "
            "unspent.",
            missing=list(lacking),
        )
    return state.best_id


def stop_reason(state: State) -> str:
    return state.search_stop.rule if state.search_stop else "stopped_by_user"


def final_evidence(workspace: Workspace, submission: Submission) -> Evidence:
    state = workspace.state
    evidence = evidence_of(workspace, submission, "test", state.baseline, state.best)
    _require_labels(workspace, evidence.cases, independent=_is_declared(state, submission))
    gapped = [opened.evidence for opened in state.opened]
    evidence = replace(evidence, earlier=[candidate_trials(workspace, s) for s in gapped])
    if not gapped:
        return evidence
    if gapped[0].origin != "measured":
        earlier = evidence_of(workspace, gapped[-1], "test", state.baseline, state.best)
        if problem := _more_than_gaps(earlier, evidence):
            rule = "The final test has begun, so new evidence may only fill its gaps."
            raise Refusal("test_already_used", f"{rule} This {problem}.")
    elif submission.origin != "measured":
        raise Refusal(
            "test_already_used",
            "The harness has begun the final test. Run `finalize` with no evidence to finish it.",
        )
    return evidence


def _is_declared(state: State, submission: Submission) -> bool:
    return any(s.independent for s in (submission, *(opened.evidence for opened in state.opened)))


def _is_kept(old: Trial, new: Trial) -> bool:
    """A later release may read more columns from the same file, so only the old ones must agree."""
    return old.passed is None or (
        old.passed == new.passed and old.values.items() <= new.values.items()
    )


def _more_than_gaps(earlier: Evidence, now: Evidence) -> str | None:
    if earlier.identity != now.identity or (earlier.runs is None) != (now.runs is None):
        return "has other fingerprints, or is in another form"
    for before, after in zip(earlier.runs or (), now.runs or (), strict=True):
        changed = [
            case.id
            for case in pair_runs(before, after).cases
            if len(case.parent) > case.paired
            or not all(_is_kept(old, new) for old, new in case.pairs())
        ]
        if changed:
            return f"changes or drops the earlier results of {join_truncated(changed)}"
    if earlier.outcomes.total + earlier.gaps != now.outcomes.total + now.gaps:
        return "has another number of pairs"
    fewer = [name for name, value in earlier.outcomes if value > getattr(now.outcomes, name)]
    return f"has fewer {join_truncated(fewer)} than before" if fewer else None


def tested_cases(workspace: Workspace, evidence: Evidence) -> CaseSet:
    sealed = workspace.registry.test
    seen = {case.id: case for run in evidence.runs or () for case in run.cases}
    cases = sealed.cases or [entry_of(seen[name]).sealed() for name in sorted(seen)]
    return CaseSet(corpus=evidence.corpus or sealed.corpus, cases=cases)


def judge_test(
    workspace: Workspace,
    submission: Submission,
    evidence: Evidence,
    reuse_test: str | None,
    output: str,
) -> TestJudged | TestOpened:
    """A verdict, or, with too many gaps, the event that pins the test until they are filled."""
    state, thresholds = workspace.state, final_thresholds(workspace.rules, workspace.objective)
    candidate_id = require_ready(state)
    test_set = workspace.objects.add(tested_cases(workspace, evidence).to_bytes())
    if evidence.gaps > workspace.objective.max_infrastructure_failures:
        # Pinning a set that is too small even when whole would leave no way to finish.
        promotion.require_validity(thresholds, evidence.outcomes.total + evidence.gaps, 0)
        return TestOpened(
            rules=workspace.rules.version,
            candidate_id=candidate_id,
            evidence=submission,
            test_set=test_set,
            reuse_test=reuse_test,
            gaps=evidence.gaps,
        )
    decision = gate_decision(thresholds, evidence, (state.baseline.bytes, state.best.bytes))
    notices = [*decision.warnings, *exposure_notices(workspace)]
    if _is_declared(state, submission):
        message = "Validation had families. The test's cases were declared to be independent."
        notices.append(Notice(code="declared_independent", message=message))
    if tries := state.tries_at_the_baseline:
        message = (
            f"This is try {tries + 1} at beating the same baseline. Each is another chance for "
            "noise to pass."
        )
        notices.append(Notice(code="tries_at_the_baseline", message=message))
    if reuse_test:
        message = f"These test cases were used before, so this is not a fresh test: {reuse_test}"
        notices.append(Notice(code="test_reused", message=message))
    return (Finalized if decision.accepted else TestFailed)(
        rules=workspace.rules.version,
        candidate_id=candidate_id,
        evidence=submission,
        test_set=test_set,
        reuse_test=reuse_test,
        decision=decision.model_copy(update={"warnings": notices}),
        outcome=final_outcome(thresholds, decision),
        candidates_tried=state.candidates_tried,
        stop_reason=stop_reason(state),
        output=output,
    )


def proof_trials(workspace: Workspace, calls: float = math.inf, pair: int | None = None) -> int:
    """Of each sealed case: as the test began with, or else as many as `calls` allow.

    `pair` is the most calls that a pair of trials takes. With no suite at hand, it is guessed.
    """
    objective, opened = workspace.objective, workspace.state.opened
    if opened:
        return opened[0].trials or trials_for_a_proof(objective, 0)
    pair = pair or (_JUDGED_PAIR if workspace.state.may_be_judged else 2)
    return trials_for_a_proof(objective, len(workspace.registry.test.cases), calls, pair)


def opening(
    workspace: Workspace,
    reuse_test: str | None,
    independent: bool,
    trials: int | None,
    also: Sequence[str],
) -> TestOpened:
    """The event that pins the best and the trials, before the harness's first test call."""
    _require_labels(workspace, workspace.registry.test.cases, independent=independent)
    is_repeated = trials and trials > proof_trials(workspace, calls=0)
    return TestOpened(
        rules=workspace.rules.version,
        candidate_id=require_ready(workspace.state),
        evidence=Submission(origin="measured", independent=independent or None),
        test_set=workspace.objects.add(workspace.registry.test.to_bytes()),
        reuse_test=reuse_test,
        gaps=0,
        trials=trials if is_repeated else None,
        also_agents=[*also] or None,
    )


def final_test_power(workspace: Workspace) -> TestPower | None:
    """With no sealed cases, the test is taken to be as large as the validation set."""
    from skillratchet.cases.planner import power_of_test  # loads NumPy

    thresholds = final_thresholds(workspace.rules, workspace.objective)
    registry, start = workspace.registry, workspace.state.start
    entries = registry.test.cases or registry.validation
    cases = len(entries) or start.valid_pairs
    if not is_modelled(thresholds) or not cases:
        return None
    units = count_units(workspace.rules, entries, workspace.objective.statistics.unit) or cases
    trials = proof_trials(workspace)
    if registry.validation:
        trials = max(1, round(start.valid_pairs / len(registry.validation)))
    noise, sealed = workspace.state.progress.noise, bool(registry.test.cases)
    return power_of_test(thresholds, cases, units, trials, noise, sealed=sealed)


def declares_independence(workspace: Workspace, unit: str | None) -> bool:
    return unit == "case" and _validation_share(workspace) > 0


def _require_labels(workspace: Workspace, cases: _Cases, *, independent: bool) -> None:
    """The test must be labelled as validation was, or a check would pass for want of labels.

    `cases` are empty for totals. A refusal here reads no result and spends nothing.
    """
    if not workspace.rules.test_keeps_families:
        return
    expected, harness = _validation_share(workspace), workspace.state.start.harness
    if harness and harness.drawn_test and not independent:
        # One pool of cases gave both splits, so a test that drew few of its families lacks nothing.
        expected = min(expected, _share_in_families(workspace.registry.test.cases))
    lacks_families = _share_in_families(cases) < expected / 2
    if lacks_families and not independent:
        lack = "test's cases lack them" if cases else "test's totals cannot show them"
        raise Refusal(
            "families_missing",
            f"Validation cases came in families, but the {lack}, so related cases would count as "
            "separate evidence. Give per-case results with a `family` column. If the test cases "
            "really are unrelated, say so with `finalize --unit case`, which is recorded. This "
            "did not spend the test.",
        )
    # Sealed cases were labelled in the same file as validation's, so a blank there is meant.
    is_due = _validation_share(workspace) == 1 and not workspace.registry.test.cases
    if is_due and not lacks_families and (blank := sum(not case.family for case in cases)):
        raise Refusal(
            "families_missing",
            f"Every validation case had a family, but it is blank for {count(blank, 'test case')}. "
            "Fill it in. A case that is related to no other may have its own id there. This did "
            "not spend the test.",
        )
    if independent and not lacks_families:
        raise Refusal(
            "objective_drift",
            "The unit was frozen as `family` at `init`, and the test's cases have families. Leave "
            "out --unit.",
        )
    tagged = [group.label for group in workspace.objective.protected.groups if group.tag]
    if tagged and cases and not workspace.registry.test.cases and not any(c.tags for c in cases):
        raise Refusal(
            "missing_metric",
            f"The objective protects {tagged[0]}, but no test result has any tag. Add a `tags` "
            "column. This did not spend the test.",
        )


def _validation_share(workspace: Workspace) -> float:
    """The share of validation cases that have a family, or 0 if no family joined two cases."""
    if workspace.objective.statistics.unit == "case":
        return 0
    entries = validation_cases(workspace)
    if len(named := [entry.family for entry in entries if entry.family]) > len(set(named)):
        return _share_in_families(entries)
    tested = (c.decision.statistics for c in workspace.state.candidates.values() if c.decision)
    return float(not named and any(s.unit == "family" and s.units < s.cases for s in tested))


def _share_in_families(cases: _Cases) -> float:
    return sum(bool(case.family) for case in cases) / len(cases) if cases else 0
