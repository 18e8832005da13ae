"""The measurements that the controller decides on: the screen, a validation and the final test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, count
from skillratchet.contracts.calls import FINAL_TEST, purpose_of
from skillratchet.contracts.cases import Case, CaseEntry
from skillratchet.contracts.events import Ruled, Stage, Staged
from skillratchet.contracts.nights import Dispute, DisputesResult
from skillratchet.experiment.final_test import proof_trials
from skillratchet.experiment.schedule import parent_pool, schedule_for
from skillratchet.experiment.submissions import MeasuredRuns
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import early_rejection, promotion
from skillratchet.gate.case_identity import CaseIndex, changed_identity
from skillratchet.gate.early_rejection import Schedule, futility_checks
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs, without_gaps
from skillratchet.gate.thresholds import final_thresholds, validation_thresholds
from skillratchet.search.evaluator import Evaluator
from skillratchet.trials.arms import Arm, TrialPair, runs_of
from skillratchet.trials.call import CallKey, fingerprint_of
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.trials.measure import TRAIN, MeasurePlan, look_for_a_pass, measure, set_aside
from skillratchet.trials.outages import PAIRS_TO_TELL, OutageError, Silence
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import WITHOUT_A_TEST


@dataclass(frozen=True)
class Measurement:
    purpose: str
    arms: list[Arm]
    pairs: list[TrialPair]
    stage: Stage = "validation"
    """For a candidate: the stage at which this decides it."""

    def runs(self) -> MeasuredRuns:
        return MeasuredRuns(runs_of(self.arms, self.pairs))


def measure_cases(
    evaluator: Evaluator, purpose: str, arms: list[Arm], cases: list[Case], trials: int = 0
) -> Measurement:
    """By default, each case gets the suite's own number of trials."""
    plan = MeasurePlan(purpose=purpose, gives_up_cases=True)
    rows = evaluator.rows(arms, cases, range(1, trials + 1))
    return Measurement(purpose, arms, measure(evaluator, rows, plan))


def scheduled(suite: EvalSuite, schedule: Schedule, entries: Sequence[CaseEntry]) -> list[Case]:
    """The suite's cases in the schedule's order, with the families and tags of `entries`."""
    if unknown := [name for name in schedule.order if name not in suite.cases]:
        raise changed_identity(
            suite.evaluation.cases, f"no case {unknown[0]}", "corpus_fingerprint"
        )
    labelled = {e.id: replace(suite.cases[e.id], family=e.family, tags=e.tags) for e in entries}
    return [labelled[name] for name in schedule.order]


def failed_screen(evaluator: Evaluator, staged: Staged) -> Measurement | None:
    """Try an edit on the train cases that it names. None if it passes, or is not screened."""
    workspace, named = evaluator.workspace, {*staged.repairs, *staged.protects}
    cases = [case for case in evaluator.suite.split("train") if case.id in named]
    is_screened = early_rejection.is_screened(workspace.objective, staged)
    if not cases or evaluator.suite.is_pairwise or not is_screened:
        return None
    rules, purpose = workspace.rules, purpose_of(staged.measured_as, "screen")
    arms, pairs = evaluator.arms(staged.parent, staged.candidate), list[TrialPair]()
    plan = MeasurePlan(purpose=purpose, tolerated=0)
    for number in range(1, rules.screen_rounds + 1):
        try:
            pairs += measure(evaluator, evaluator.rows(arms, cases, [number]), plan)
        except OutageError as outage:
            # A train case that breaks the parent too says nothing. Validation shows if all do.
            if outage.gaps[0].trials[0].passed is None:
                return None
            raise
        paired = without_gaps(pair_runs(*runs_of(arms, pairs)).cases)
        if early_rejection.is_settled(rules, staged, paired, number):
            break
    if all(check.passed for check in early_rejection.screen_checks(rules, staged, paired)):
        return None
    if evaluator.signal().so_far(pairs) == "nothing_passed":
        look_for_a_pass(evaluator, evaluator.arm(staged.parent))
    return None if evaluator.signal().so_far(pairs) else Measurement(purpose, arms, pairs, "screen")


def validate(evaluator: Evaluator, staged: Staged, *, stop_if_futile: bool = False) -> Measurement:
    """Run a candidate and its parent on the validation cases."""
    workspace, purpose = evaluator.workspace, purpose_of(staged.measured_as, "validation")
    thresholds = validation_thresholds(workspace.rules, workspace.objective)
    schedule, pool = schedule_for(workspace, staged), parent_pool(workspace)
    cases = scheduled(evaluator.suite, schedule, validation_cases(workspace))
    promotion.require_validity(thresholds, len(cases) * schedule.trials, 0)
    parent, candidate = evaluator.arms(staged.parent, staged.candidate)
    arms = [replace(parent, reused=pool.reused), candidate]

    def is_futile(pairs: list[TrialPair]) -> bool:
        done, rest = divmod(len(pairs), schedule.trials)
        if not stop_if_futile or rest or done not in schedule.looks:
            return False
        # A dispute may yet be ruled the candidate's way, so here it counts so.
        paired = without_gaps(pool.pair(*runs_of(arms, all_won_by("b", pairs))).cases)
        checks = futility_checks(thresholds, schedule, paired, staged.sizes) if paired else []
        return not all(check.passed for check in checks)

    def is_over(pairs: list[TrialPair]) -> bool:
        if stop_if_futile and len(pairs) == PAIRS_TO_TELL and signal.new_in(pairs):
            return True
        return is_futile(pairs) and not signal.so_far(pairs)

    plan = MeasurePlan(purpose=purpose, enough=is_over, gives_up_cases=True)
    while True:
        signal = evaluator.signal()
        pairs = measure(evaluator, evaluator.rows(arms, cases), plan)
        is_whole = len(pairs) == len(cases) * schedule.trials
        if not (silence := signal.in_all(pairs) if is_whole else signal.so_far(pairs)):
            break
        # After an early stop, a call that was still in flight may have shown what was missing.
        if is_whole or evaluator.signal().is_new(silence):
            raise _no_signal(evaluator, staged, arms, pairs, silence)
    if not is_whole:
        return Measurement(purpose, arms, all_won_by("b", pairs), "futility")
    return Measurement(purpose, arms, pairs)


def _no_signal(
    evaluator: Evaluator,
    staged: Staged,
    arms: Sequence[Arm],
    pairs: Sequence[TrialPair],
    silence: Silence,
) -> Refusal:
    suite, name = evaluator.suite, staged.candidate_id
    purpose, train = purpose_of(staged.measured_as, "validation"), suite.split("train")
    shown = next((pair for pair in pairs if pair.case.should_trigger is not False), pairs[0])
    spec = evaluator.spec(purpose, arms[-1], shown.case, shown.number)
    output, grade = evaluator.runner.result_of(spec)
    unmet = [f"{c.text}: {c.reason}" for c in grade.criteria if not c.met] if grade else []
    reason = next(iter(unmet), grade.feedback if grade else "")
    example = f"On {shown.case.id}, it said {clip(output.text, 80)!r}. {clip(reason, 200)}".strip()
    numbers = range(1, max(suite.evaluation.trials, evaluator.workspace.rules.screen_rounds) + 1)
    gated = [suite.cases[entry.id] for entry in validation_cases(evaluator.workspace)]
    rows = {purpose: evaluator.rows(arms, gated, numbers)}
    if evaluator.signal().is_new(silence):  # then the train cases met the same fault
        rows[purpose_of(staged.measured_as, "screen")] = evaluator.rows(arms, train, numbers)
        rows[TRAIN] = evaluator.rows([evaluator.arm(staged.parent)], train, numbers)
    is_whole = len(pairs) == len(gated) * suite.evaluation.trials
    further = "" if is_whole else f"`decide --candidate-id {name}` runs them all, and "
    advice = (
        f"{example} That is no evidence about {name}, which stays staged, and these calls are made "
        "again next time. If the set-up is right and the cases are just hard, "
        f"{further}`withdraw --candidate-id {name}` moves on to the next idea."
    )
    return set_aside(evaluator, rows, silence, pairs, advice, candidate_id=name)


def require_rulings(evaluator: Evaluator, measured: Measurement) -> None:
    """An open dispute counts as a tie, unless rulings could change the verdict."""
    if not (number := publish(evaluator, measured)):
        return
    workspace, arms = evaluator.workspace, measured.arms
    thresholds_for = final_thresholds if measured.purpose == FINAL_TEST else validation_thresholds
    thresholds = thresholds_for(workspace.rules, workspace.objective)
    sizes = arms[0].version.bytes, arms[1].version.bytes

    def is_accepted(winner: Preference) -> bool:
        pairing = pair_runs(*runs_of(arms, all_won_by(winner, measured.pairs)))
        evidence = evidence_of_pairing(pairing, "measured")
        return promotion.decide(thresholds, evidence, sizes).accepted

    if is_accepted("a") != is_accepted("b"):
        raise Refusal(
            "rulings_needed",
            f"The judges disagree on {count(number, 'pair')}, and the verdict depends on them. "
            "List and rule on them with `disputes`, then run the same command again.",
            disputes=number,
        )


def sealed_cases(evaluator: Evaluator) -> list[Case]:
    """The final test's cases, in seeded order. They are checked before the test is claimed."""
    workspace, suite = evaluator.workspace, evaluator.suite
    rules, objective, sealed = workspace.rules, workspace.objective, workspace.registry.test.cases
    index = CaseIndex(sealed, sealed=True)
    entries = [entry for case in suite.split("test") if index.find(entry := case.entry())]
    if not sealed:
        raise Refusal("invalid_cases", WITHOUT_A_TEST)
    if len(entries) != len(sealed):
        raise Refusal(
            "invalid_cases",
            f"{suite.evaluation.cases} has {len(entries):,} of the {len(sealed):,} sealed test "
            "cases. Start a successor (`init --from`) whose cases include some with `split: test`.",
        )
    pairs = len(entries) * suite.evaluation.trials
    promotion.require_validity(final_thresholds(rules, objective), pairs, 0)
    return scheduled(suite, Schedule(rules, objective, entries, "test"), entries)


def take_final_test(evaluator: Evaluator, cases: list[Case]) -> Measurement:
    state, trials = evaluator.workspace.state, proof_trials(evaluator.workspace)
    arms = evaluator.arms(state.baseline, state.best)
    return measure_cases(evaluator, FINAL_TEST, arms, cases, trials)


# Disputes: pairs of outputs that judges disagreed on, and a person's rulings.


def all_won_by(winner: Preference, pairs: list[TrialPair]) -> list[TrialPair]:
    """The pairs as they would be if every open dispute were ruled one way."""
    return [pair.won_by(winner) if pair.dispute else pair for pair in pairs]


def publish(evaluator: Evaluator, measured: Measurement) -> int:
    """Put the open disputes where the `disputes` command finds them, and count them."""
    found = [pair.dispute for pair in measured.pairs if pair.dispute]
    for dispute in found:
        key = CallKey(
            role="dispute",
            purpose=measured.purpose,
            agent_fingerprint=fingerprint_of(evaluator.suite.evaluation.agent_or_suite),
            slot=(dispute.id,),
            case_id=dispute.case_id,
        )
        shown = dispute.model_dump(include={"id", "input", "a", "b"})
        evaluator.runner.cache.put_dispute(key, shown)
    return len(found)


def disputes(workspace: Workspace, ruling: Ruled | None) -> DisputesResult:
    """List them, after recording `ruling` if there is one."""
    listed = [entry for entry in workspace.journal().entries if entry.role == "dispute"]
    if ruling:
        with workspace.transaction():
            ruled = {event.dispute for event in workspace.state.noted(Ruled)}
            if ruling.dispute not in {entry.reply.shown["id"] for entry in listed} - ruled:
                raise Refusal(
                    "usage_error", f"{ruling.dispute!r} is not an open dispute. A ruling is final."
                )
            workspace.commit(ruling)
    rulings = {event.dispute: event.winner for event in workspace.state.noted(Ruled)}
    found = [
        Dispute(case_id=e.case_id or "", ruling=rulings.get(e.reply.shown["id"]), **e.reply.shown)
        for e in listed
    ]
    return DisputesResult(event="disputes", head=workspace.head, disputes=found)
