"""One staged candidate, taken through the screen, validation and the gate."""

from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import AttemptRefused, Stage, Staged, Submission
from skillratchet.controller import deciding, staging
from skillratchet.evaluation import measuring
from skillratchet.evaluation.runner import TRIES, OutageError, Runner, runs_of
from skillratchet.evaluation.trials import Arm, TrialPair
from skillratchet.rules import screen
from skillratchet.rules.pairing import PairedCase, pair_runs, without_gaps
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.workspace.handle import Workspace


def _paired(sides: list[Arm], seen: list[TrialPair]) -> list[PairedCase]:
    return without_gaps(pair_runs(*runs_of(sides, seen)).cases)


def _decide(
    runner: Runner, staged: Staged, stage: Stage, sides: list[Arm], seen: list[TrialPair]
) -> Decision:
    results = measuring.offered(sides, seen)
    return deciding.decide(runner.workspace, staged.candidate_id, lambda: results, stage=stage)


def _screen(runner: Runner, workspace: Workspace, staged: Staged) -> Decision | None:
    named = dict.fromkeys([*staged.repairs, *staged.protects])
    cases = [case for case in runner.suite.split("train") if case.id in named]
    if not cases or runner.is_pairwise or not screen.is_screened(workspace.objective, staged):
        return None
    sides, seen = measuring.arms_of(workspace, staged), list[TrialPair]()
    for number in range(1, workspace.rules.screen_rounds + 1):
        try:
            purpose = purpose_of(staged.candidate_id, "screen")
            seen += runner.observe(purpose, sides, cases, [number], tolerated=0)
        except OutageError as outage:
            # A train case that breaks the parent too says nothing. Validation shows if all do.
            if outage.gaps[0].trials[0].passed is None:
                return None
            raise
        if screen.is_settled(workspace.rules, staged, _paired(sides, seen), number):
            break
    if all(
        check.passed
        for check in screen.screen_checks(workspace.rules, staged, _paired(sides, seen))
    ):
        return None
    return _decide(runner, staged, "screen", sides, seen)


def _validate(runner: Runner, workspace: Workspace, staged: Staged) -> Decision:
    stage, sides, seen = measuring.validate(runner, workspace, staged, stop_if_futile=True)
    thresholds = validation_thresholds(workspace.rules, workspace.objective)
    if stage == "validation":
        purpose = measuring.validation_purpose(staged)
        measuring.require_rulings(runner, purpose, thresholds, sides, seen)
    return _decide(runner, staged, stage, sides, seen)


def attempt(runner: Runner, workspace: Workspace, staged: Staged) -> Decision | None:
    """None if the candidate broke the agent. Refuses if the agent is broken for the parent too."""
    try:
        return _screen(runner, workspace, staged) or _validate(runner, workspace, staged)
    except OutageError as outage:
        candidate = workspace.state.candidates[staged.candidate_id]
        parent, purpose = (
            measuring.arms_of(workspace, staged)[0],
            purpose_of(staged.candidate_id, "probe"),
        )
        alone = runner.candidate_alone_broke(outage, parent, purpose, candidate.refused_attempts)
        event = AttemptRefused(
            rules=workspace.rules.version,
            candidate_id=staged.candidate_id,
            evidence=Submission(origin="measured"),
            gaps=len(outage.gaps),
            candidate_alone=alone,
        )
        workspace.record(event)
        if not alone:
            raise outage.refusal() from None
        if workspace.state.candidates[staged.candidate_id].breakages >= TRIES:
            reason = f"It broke the agent in {TRIES} tries, while the parent ran."
            staging.withdraw(runner.workspace, staged.candidate_id, reason, None)
        return None


def carry_over(runner: Runner, workspace: Workspace, staged: Staged) -> None:
    """Stage a stale candidate's edit on the new best, if it merges, and withdraw it."""
    source = f"{staged.candidate_id} again"
    proposal = staging.Proposal(
        staged.hypothesis,
        staged.repairs,
        staged.protects,
        staged.rollback_if,
        staged.new_evidence,
        workspace.state.name_of(staged.parent),
        source,
    )
    reason = "Its parent was replaced, so it was staged again on the new best."
    try:
        if source not in workspace.state.sources:
            staging.stage(runner.workspace, workspace.package(staged.candidate), proposal, None)
    except Refusal as refusal:
        if refusal.code not in (*staging.EDIT_FAULTS, "experiment_not_open"):
            raise
        reason = f"Its parent was replaced, and it could not be carried over. {refusal.message}"
    staging.withdraw(runner.workspace, staged.candidate_id, reason, None)
    runner.listener.log(f"{staged.candidate_id}: {reason}")
