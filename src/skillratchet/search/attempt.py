"""One staged candidate, taken through the screen, validation and the gate."""

from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import AttemptRefused, Staged, Submission
from skillratchet.experiment import deciding, early, staging
from skillratchet.experiment.hindsight import parent_pool
from skillratchet.experiment.session import Session, record
from skillratchet.gate import screen
from skillratchet.gate.futility import futility_checks
from skillratchet.gate.hindsight import Pool, with_pool
from skillratchet.gate.pairing import PairedCase, pair_runs, without_gaps
from skillratchet.gate.terms import validation_terms
from skillratchet.harness import measuring
from skillratchet.harness.bench import TRIES, Bench, OutageError, runs_of
from skillratchet.harness.trials import Observation, Side


def _paired(
    sides: list[Side], seen: list[Observation], pool: Pool | None = None
) -> list[PairedCase]:
    return without_gaps(with_pool(pair_runs(*runs_of(sides, seen)), pool or {}).cases)


def _reject(
    bench: Bench, staged: Staged, stage: early.Stage, sides: list[Side], seen: list[Observation]
) -> Decision:
    parent, candidate = runs_of(sides, seen)
    return early.reject_early(bench.root, staged.candidate_id, stage, (parent, candidate)).decision


def _screen(bench: Bench, session: Session, staged: Staged) -> Decision | None:
    named = dict.fromkeys([*staged.repairs, *staged.protects])
    cases = [case for case in bench.setup.split("train") if case.id in named]
    if not cases or bench.is_pairwise or not screen.is_screened(session.objective, staged):
        return None
    sides, seen = measuring.sides_of(session, staged), list[Observation]()
    for number in range(1, screen.ROUNDS + 1):
        try:
            purpose = purpose_of(staged.candidate_id, "screen")
            seen += bench.observe(purpose, sides, cases, [number], tolerated=0)
        except OutageError as outage:
            # A train case that breaks the parent too says nothing. Validation shows if all do.
            if outage.gaps[0].trials[0].passed is None:
                return None
            raise
        if screen.is_settled(staged, _paired(sides, seen), number):
            break
    if all(check.passed for check in screen.screen_checks(staged, _paired(sides, seen))):
        return None
    return _reject(bench, staged, "screen", sides, seen)


def _validate(bench: Bench, session: Session, staged: Staged) -> Decision:
    terms, schedule = validation_terms(session.objective), early.schedule_for(session, staged)
    sides, sizes = (
        measuring.sides_of(session, staged),
        (staged.parent.bytes, staged.candidate.bytes),
    )

    pool = parent_pool(session)

    def hopeless(seen: list[Observation]) -> bool:
        cases, rest = divmod(len(seen), schedule.trials)
        if rest or cases not in schedule.looks:
            return False
        # A dispute may yet be ruled the candidate's way, so here it counts so.
        paired = _paired(sides, measuring.with_disputes_for("b", seen), pool)
        return bool(paired) and not all(
            c.passed for c in futility_checks(terms, schedule, paired, sizes)
        )

    _, seen = measuring.validate(bench, session, staged, hopeless)
    if len(seen) < len(schedule.order) * schedule.trials:
        return _reject(bench, staged, "futility", sides, measuring.with_disputes_for("b", seen))
    measuring.require_rulings(bench, measuring.validation_purpose(staged), terms, sides, seen)
    return deciding.decide(
        bench.root, staged.candidate_id, lambda: measuring.offered(sides, seen), None
    )


def attempt(bench: Bench, session: Session, staged: Staged) -> Decision | None:
    """None if the candidate broke the agent. Refuses if the agent is broken for the parent too."""
    try:
        return _screen(bench, session, staged) or _validate(bench, session, staged)
    except OutageError as outage:
        candidate = session.state.candidates[staged.candidate_id]
        parent, purpose = (
            measuring.sides_of(session, staged)[0],
            purpose_of(staged.candidate_id, "probe"),
        )
        alone = bench.candidate_alone_broke(outage, parent, purpose, candidate.refused_attempts)
        event = AttemptRefused(
            candidate_id=staged.candidate_id,
            evidence=Submission(origin="measured"),
            gaps=len(outage.gaps),
            candidate_alone=alone,
        )
        record(bench.root, event)
        if not alone:
            raise outage.refusal() from None
        if candidate.breakages + 1 >= TRIES:
            reason = f"It broke the agent in {TRIES} tries, while the parent ran."
            staging.withdraw(bench.root, staged.candidate_id, reason, None)
        return None


def carry_over(bench: Bench, session: Session, staged: Staged) -> None:
    """Stage a stale candidate's edit on the new best, if it merges, and withdraw it."""
    source = f"{staged.candidate_id} again"
    proposal = staging.Proposal(
        staged.hypothesis,
        staged.repairs,
        staged.protects,
        staged.rollback_if,
        staged.new_evidence,
        session.state.name_of(staged.parent),
        source,
    )
    reason = "Its parent was replaced, so it was staged again on the new best."
    try:
        if source not in session.state.sources:
            staging.stage(bench.root, session.package(staged.candidate), proposal, None)
    except Refusal as refusal:
        if refusal.code not in (*staging.EDIT_FAULTS, "experiment_not_open"):
            raise
        reason = f"Its parent was replaced, and it could not be carried over. {refusal.message}"
    staging.withdraw(bench.root, staged.candidate_id, reason, None)
    bench.listener.log(f"{staged.candidate_id}: {reason}")
