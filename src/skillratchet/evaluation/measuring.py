"""The measurements that feed the controller: a candidate's validation, and the final test."""

from dataclasses import replace

from skillratchet.contracts.calls import FINAL_TEST, Reply, purpose_of
from skillratchet.contracts.cases import Case, CaseEntry
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import Stage, Staged
from skillratchet.controller.evidence.storing import MeasuredRuns
from skillratchet.controller.validation import parent_pool, schedule_for, validation_cases
from skillratchet.evaluation.graders.judges import Preference
from skillratchet.evaluation.runner import TRIES, OutageError, Runner, arm_of, runs_of
from skillratchet.evaluation.trials import Arm, TrialPair
from skillratchet.rules import gate
from skillratchet.rules.evidence import evidence_of_pairing
from skillratchet.rules.futility import Schedule, futility_checks
from skillratchet.rules.labels import changed_identity
from skillratchet.rules.matching import CaseIndex
from skillratchet.rules.pairing import pair_runs, without_gaps
from skillratchet.rules.thresholds import Thresholds, final_thresholds, validation_thresholds
from skillratchet.workspace.handle import Workspace


def offered(sides: list[Arm], seen: list[TrialPair]) -> MeasuredRuns:
    return MeasuredRuns(runs_of(sides, sorted(seen, key=lambda pair: pair.case.id)))


def with_disputes_for(winner: Preference, seen: list[TrialPair]) -> list[TrialPair]:
    return [replace(o.won_by(winner), dispute=None) if o.dispute else o for o in seen]


def cases_in(runner: Runner, schedule: Schedule, entries: list[CaseEntry]) -> list[Case]:
    if unknown := [name for name in schedule.order if name not in runner.suite.cases]:
        raise changed_identity(
            runner.suite.evaluation.cases, f"no case {unknown[0]}", "corpus_fingerprint"
        )
    labels = {entry.id: entry for entry in entries}
    cases = [runner.suite.cases[name] for name in schedule.order]
    return [replace(c, family=labels[c.id].family, tags=labels[c.id].tags) for c in cases]


def arms_of(workspace: Workspace, staged: Staged) -> list[Arm]:
    return [
        arm_of(workspace, staged.parent, "parent"),
        arm_of(workspace, staged.candidate, "candidate"),
    ]


def validation_purpose(staged: Staged) -> str:
    return purpose_of(staged.candidate_id, "validation")


def validate(
    runner: Runner, workspace: Workspace, staged: Staged, *, stop_if_futile: bool = False
) -> tuple[Stage, list[Arm], list[TrialPair]]:
    thresholds = validation_thresholds(workspace.rules, workspace.objective)
    schedule, pool = schedule_for(workspace, staged), parent_pool(workspace)
    cases, sides = (
        cases_in(runner, schedule, validation_cases(workspace)),
        arms_of(workspace, staged),
    )
    sides[0] = replace(sides[0], reused=pool.reused)
    gate.require_validity(thresholds, len(cases) * schedule.trials, 0)

    def is_futile(seen: list[TrialPair]) -> bool:
        done, rest = divmod(len(seen), schedule.trials)
        if not stop_if_futile or rest or done not in schedule.looks:
            return False
        paired = without_gaps(pool.pair(*runs_of(sides, with_disputes_for("b", seen))).cases)
        checks = futility_checks(thresholds, schedule, paired, staged.sizes) if paired else []
        return not all(check.passed for check in checks)

    seen = runner.observe(validation_purpose(staged), sides, cases, enough=is_futile)
    if len(seen) < len(cases) * schedule.trials:
        return "futility", sides, with_disputes_for("b", seen)
    return "validation", sides, seen


def sealed_cases(runner: Runner, workspace: Workspace) -> list[Case]:
    """The sealed cases, in seeded order. Checked before the test is claimed."""
    sealed = workspace.registry.test.cases
    index = CaseIndex(sealed, sealed=True)
    entries = [entry for case in runner.suite.split("test") if index.find(entry := case.entry())]
    if not sealed or len(entries) != len(sealed):
        raise Refusal(
            "invalid_cases",
            f"{runner.suite.evaluation.cases} has {len(entries):,} of the {len(sealed):,} sealed "
            "test cases. Start a successor (`init --from`) whose cases include some with `split: "
            "test`.",
        )
    gate.require_validity(
        final_thresholds(workspace.rules, workspace.objective),
        len(entries) * runner.suite.evaluation.trials,
        0,
    )
    return cases_in(
        runner, Schedule(workspace.rules, workspace.objective, entries, "test"), entries
    )


def require_rulings(
    runner: Runner, purpose: str, thresholds: Thresholds, sides: list[Arm], seen: list[TrialPair]
) -> None:
    """An open dispute counts as a tie, unless rulings could change the verdict."""
    if not (disputes := runner.list_disputes(purpose, seen)):
        return
    sizes = sides[0].version.bytes, sides[1].version.bytes
    winners: tuple[Preference, ...] = ("a", "b")
    pairings = (pair_runs(*runs_of(sides, with_disputes_for(winner, seen))) for winner in winners)
    if (
        len(
            {
                gate.decide(thresholds, evidence_of_pairing(p, "measured"), sizes).accepted
                for p in pairings
            }
        )
        > 1
    ):
        raise Refusal(
            "rulings_needed",
            f"The judges disagree on {count(disputes, 'pair')}, and the verdict depends on them. "
            "List and rule on them with `disputes`, then run the same command again.",
            disputes=disputes,
        )


def observe_test(runner: Runner, sides: list[Arm], cases: list[Case]) -> list[TrialPair]:
    """The best cannot be withdrawn now, so a case on which it alone keeps breaking is a failure."""
    cache = runner.services.cache
    while True:
        try:
            return runner.observe(FINAL_TEST, sides, cases)
        except OutageError as outage:
            gap = outage.gaps[-1]
            call = runner.observer.agent_call(FINAL_TEST, sides[1], gap.case, gap.number)
            tries = cache.failed_tries(call)
            if cache.get(call) or not runner.candidate_alone_broke(
                outage, sides[0], "probe", len(cache.journal.entries)
            ):
                raise
            if tries >= TRIES:
                cache.overrule(call, Reply(passed=False, log=f"It broke the agent {tries} times."))
