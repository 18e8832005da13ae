"""The measurements that the controller decides on: the screen, a validation and the final test."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, count
from skillratchet.base.tables import escape_formula, write_table
from skillratchet.contracts.calls import FINAL_TEST, purpose_of
from skillratchet.contracts.cases import Case, CaseEntry
from skillratchet.contracts.events import Ruled, Stage, Staged
from skillratchet.contracts.nights import Dispute, DisputesResult
from skillratchet.contracts.runs import Run
from skillratchet.experiment.submissions import MeasuredRuns
from skillratchet.experiment.validation import parent_pool, schedule_for, validation_cases
from skillratchet.gate import early_rejection, promotion
from skillratchet.gate.case_identity import CaseIndex, changed_identity
from skillratchet.gate.early_rejection import Schedule, futility_checks
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs, without_gaps
from skillratchet.gate.thresholds import Thresholds, final_thresholds, validation_thresholds
from skillratchet.search.evaluator import TRAIN, Evaluator
from skillratchet.trials.arms import GIVEN_UP, Arm, TrialPair, TrialSpec, runs_of
from skillratchet.trials.call import CallKey, fingerprint_of
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.trials.grading import TIMED_OUT
from skillratchet.trials.outages import TRIES, OutageError
from skillratchet.trials.signal import NO_SIGNAL, PAIRS_TO_TELL, Silence, described
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import WITHOUT_A_TEST

# One case on which a provider or a grader keeps failing, told apart from one that is down.
#
# Such a case would otherwise stop every night at the same place. So once it has broken `TRIES`
# times running, and another call was answered after each, its trial is failed and the work goes on.

_CASES_FOR_EACH_GIVEN_UP = 10


def run_past_breakages(
    evaluator: Evaluator,
    purpose: str,
    arms: Sequence[Arm],
    cases: Sequence[Case],
    *,
    numbers: Sequence[int] | None = None,
    enough: Callable[[list[TrialPair]], bool] = lambda _: False,
    tolerated: int | None = None,
) -> list[TrialPair]:
    """As `Evaluator.run_cases`."""
    tries = Counter[tuple[str, int]]()
    while True:
        try:
            return evaluator.run_cases(
                purpose, arms, cases, numbers=numbers, enough=enough, tolerated=tolerated
            )
        except OutageError as outage:
            gap = outage.gaps[-1]
            if not _is_the_cases_fault(evaluator, purpose, arms, cases, outage):
                raise
            tries[gap.case.id, gap.number] += 1
            if tries[gap.case.id, gap.number] == TRIES:
                _give_up(evaluator, purpose, arms, gap)
            elif tries[gap.case.id, gap.number] > TRIES:
                raise


def _is_the_cases_fault(
    evaluator: Evaluator,
    purpose: str,
    arms: Sequence[Arm],
    cases: Sequence[Case],
    outage: OutageError,
) -> bool:
    gap, is_final = outage.gaps[-1], purpose == FINAL_TEST
    if not outage.pairs or arms[0].guest or not _may_be_scored(gap):
        return False
    probing = "probe" if is_final else f"{purpose} probe"
    if gap.trials[0].passed is not None:
        # A candidate that alone breaks is withdrawn. In the final test it is too late for that.
        return is_final and evaluator.answers(probing, arms[0], gap.case)
    given_up = {pair.case.id for pair in outage.pairs if any(r.given_up for r in pair.remarks)}
    if len(given_up | {gap.case.id}) > max(1, len(cases) // _CASES_FOR_EACH_GIVEN_UP):
        return False
    broken = given_up | {pair.case.id for pair in outage.gaps}
    other = next((case for case in cases if case.id not in broken), None)
    return other is not None and evaluator.answers(probing, arms[0], other)


def _may_be_scored(gap: TrialPair) -> bool:
    """Never a denial that we caused, nor a time-out that the objective calls infrastructure."""
    sides = zip(reversed(gap.trials), reversed(gap.remarks), strict=False)
    return not any(
        trial.passed is None and (remarks.denied or trial.error == TIMED_OUT)
        for trial, remarks in sides
    )


def _give_up(evaluator: Evaluator, purpose: str, arms: Sequence[Arm], gap: TrialPair) -> None:
    cache = evaluator.runner.cache
    for arm, trial in zip(arms, gap.trials, strict=True):
        if trial.passed is None:
            key = evaluator.spec(purpose, arm, gap.case, gap.number).key
            grade = Grade(passed=False, feedback=f"It broke {TRIES} times running: {trial.error}")
            cache.put(key.overall if cache.get(key) else key, AgentOutput(log=GIVEN_UP), grade)


# What is done about a run with no signal: looking for some, and else setting the run aside.


def look_for_a_pass(evaluator: Evaluator, parent: Arm) -> None:
    """The cases that an edit should repair all fail, so others must show that any can pass."""
    cases = evaluator.suite.split("train")[:PAIRS_TO_TELL]

    def has_passed(pairs: list[TrialPair]) -> bool:
        return bool(pairs[-1].trials[0].passed)

    with suppress(OutageError):
        evaluator.run_cases(TRAIN, [parent], cases, numbers=[1], enough=has_passed)


def set_aside(
    evaluator: Evaluator,
    staged: Staged,
    arms: Sequence[Arm],
    pairs: Sequence[TrialPair],
    silence: Silence,
) -> Refusal:
    """Takes a validation's calls back, so that they do not count once the fault is mended."""
    suite, name = evaluator.suite, staged.candidate_id
    purpose = purpose_of(staged.measured_as, "validation")
    shown = next((pair for pair in pairs if pair.case.should_trigger is not False), pairs[0])
    example = _example(evaluator, evaluator.spec(purpose, arms[-1], shown.case, shown.number))
    runs = [(purpose, arms, suite.split("validation"))]
    if evaluator.signal().is_new(silence):  # then the train cases met the same fault
        runs.append((purpose_of(staged.measured_as, "screen"), arms, suite.split("train")))
        runs.append((TRAIN, [evaluator.arm(staged.parent)], suite.split("train")))
    most = max(suite.evaluation.trials, evaluator.workspace.rules.screen_rounds)
    for purpose, sides, cases in runs:
        for case, number in product(cases, range(1, most + 1)):
            specs = [evaluator.spec(purpose, arm, case, number) for arm in sides]
            evaluator.runner.take_back(specs, NO_SIGNAL)
    is_whole = len(pairs) == len(suite.split("validation")) * suite.evaluation.trials
    further = "" if is_whole else f"`decide --candidate-id {name}` runs them all, and "
    return Refusal(
        "no_signal",
        f"{described(silence, pairs)} {example} That is no evidence about {name}, which stays "
        "staged, and these calls are made again next time. If the set-up is right and the cases "
        f"are just hard, {further}`withdraw --candidate-id {name}` moves on to the next idea.",
        cause=silence,
        candidate_id=name,
    )


def _example(evaluator: Evaluator, spec: TrialSpec) -> str:
    output, grade = evaluator.runner.result_of(spec)
    unmet = [f"{c.text}: {c.reason}" for c in grade.criteria if not c.met] if grade else []
    reason = next(iter(unmet), grade.feedback if grade else "")
    return f"On {spec.case.id}, it said {clip(output.text, 80)!r}. {clip(reason, 200)}".strip()


# Pairs of outputs that judges disagreed on, and a person's rulings.


def all_won_by(winner: Preference, pairs: list[TrialPair]) -> list[TrialPair]:
    """The pairs as they would be if every open dispute were ruled one way."""
    return [pair.won_by(winner) if pair.dispute else pair for pair in pairs]


def publish(evaluator: Evaluator, purpose: str, pairs: list[TrialPair]) -> int:
    """Put the open disputes where the `disputes` command finds them, and count them."""
    found = [pair.dispute for pair in pairs if pair.dispute]
    for dispute in found:
        key = CallKey(
            role="dispute",
            purpose=purpose,
            agent_fingerprint=fingerprint_of(evaluator.suite.evaluation.agent_or_suite),
            slot=(dispute.id,),
            case_id=dispute.case_id,
        )
        evaluator.runner.cache.put_dispute(
            key, dispute.model_dump(include={"id", "input", "a", "b"})
        )
    return len(found)


def refuse_if_decisive(thresholds: Thresholds, arms: list[Arm], pairs: list[TrialPair]) -> None:
    def is_accepted(winner: Preference) -> bool:
        pairing = pair_runs(*runs_of(arms, all_won_by(winner, pairs)))
        sizes = arms[0].version.bytes, arms[1].version.bytes
        return promotion.decide(
            thresholds, evidence_of_pairing(pairing, "measured"), sizes
        ).accepted

    if is_accepted("a") != is_accepted("b"):
        number = sum(pair.dispute is not None for pair in pairs)
        raise Refusal(
            "rulings_needed",
            f"The judges disagree on {count(number, 'pair')}, and the verdict depends on them. "
            "List and rule on them with `disputes`, then run the same command again.",
            disputes=number,
        )


def disputes(workspace: Workspace, ruling: Ruled | None) -> DisputesResult:
    """List them, after recording `ruling` if there is one."""
    listed = [entry for entry in workspace.journal().entries if entry.role == "dispute"]
    if ruling:
        with workspace.transaction():
            ruled = {event.dispute for event in workspace.state.noted(Ruled)}
            if ruling.dispute in ruled or all(
                e.reply.shown["id"] != ruling.dispute for e in listed
            ):
                raise Refusal(
                    "usage_error", f"{ruling.dispute!r} is not an open dispute. A ruling is final."
                )
            workspace.commit(ruling)
    rulings = {event.dispute: event.winner for event in workspace.state.noted(Ruled)}
    return DisputesResult(
        event="disputes",
        head=workspace.head,
        disputes=[
            Dispute(
                case_id=e.case_id or "", ruling=rulings.get(e.reply.shown["id"]), **e.reply.shown
            )
            for e in listed
        ],
    )


# The measurements that the controller decides on: the screen, a validation and the final test.


@dataclass(frozen=True)
class Measurement:
    purpose: str
    arms: list[Arm]
    pairs: list[TrialPair]
    stage: Stage = "validation"
    """For a candidate: the stage at which this decides it."""

    def runs(self) -> MeasuredRuns:
        return MeasuredRuns(runs_of(self.arms, self.pairs))


def measure(evaluator: Evaluator, purpose: str, arms: list[Arm], cases: list[Case]) -> Measurement:
    return Measurement(purpose, arms, run_past_breakages(evaluator, purpose, arms, cases))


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
    if (
        not cases
        or evaluator.suite.is_pairwise
        or not early_rejection.is_screened(workspace.objective, staged)
    ):
        return None
    rules, purpose = workspace.rules, purpose_of(staged.measured_as, "screen")
    arms, pairs = evaluator.arms(staged.parent, staged.candidate), list[TrialPair]()
    for number in range(1, rules.screen_rounds + 1):
        try:
            pairs += evaluator.run_cases(purpose, arms, cases, numbers=[number], tolerated=0)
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
        if stop_if_futile and len(pairs) == PAIRS_TO_TELL and signal.is_new(signal.so_far(pairs)):
            return True
        return is_futile(pairs) and not signal.so_far(pairs)

    while True:
        signal = evaluator.signal()
        pairs = run_past_breakages(evaluator, purpose, arms, cases, enough=is_over)
        is_whole = len(pairs) == len(cases) * schedule.trials
        if not (silence := signal.in_all(pairs) if is_whole else signal.so_far(pairs)):
            break
        # After an early stop, a call that was still in flight may have shown what was missing.
        if is_whole or evaluator.signal().is_new(silence):
            raise set_aside(evaluator, staged, arms, pairs, silence)
    if not is_whole:
        return Measurement(purpose, arms, all_won_by("b", pairs), "futility")
    return Measurement(purpose, arms, pairs)


def require_rulings(evaluator: Evaluator, measured: Measurement) -> None:
    """An open dispute counts as a tie, unless rulings could change the verdict."""
    workspace = evaluator.workspace
    thresholds_for = final_thresholds if measured.purpose == FINAL_TEST else validation_thresholds
    if publish(evaluator, measured.purpose, measured.pairs):
        thresholds = thresholds_for(workspace.rules, workspace.objective)
        refuse_if_decisive(thresholds, measured.arms, measured.pairs)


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
    state = evaluator.workspace.state
    return measure(evaluator, FINAL_TEST, evaluator.arms(state.baseline, state.best), cases)


# A measured run as a plain results table.


def results_table(run: Run) -> str:
    columns = sorted(
        {name for case in run.cases for t in case.trials.values() for name in t.values}
    )
    rows = [
        [
            escape_formula(case.id),
            str(number),
            "" if trial.passed is None else str(trial.passed).lower(),
            *map(escape_formula, (case.family or "", ";".join(case.tags), trial.error or "")),
            *(str(trial.values.get(name, "")) for name in columns),
            run.skill_fingerprint or "",
        ]
        for case in sorted(run.cases, key=lambda case: case.id)
        for number, trial in case.trials.items()
    ]
    header = [
        "case_id",
        "trial",
        "passed",
        "family",
        "tags",
        "error",
        *columns,
        "skill_fingerprint",
    ]
    return write_table(header, rows, ",")
