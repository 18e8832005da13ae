"""The measurements that feed the controller: a candidate's validation, and the final test."""

from collections.abc import Callable
from dataclasses import replace

from skillratchet.contracts.calls import FINAL_TEST, Reply, purpose_of
from skillratchet.contracts.canonical import sha256
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import Staged
from skillratchet.contracts.runs import Source
from skillratchet.experiment.early import schedule_for
from skillratchet.experiment.hindsight import parent_pool
from skillratchet.experiment.intake import OfferedRuns
from skillratchet.experiment.session import Session
from skillratchet.gate import decide as gate
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.futility import Schedule
from skillratchet.gate.hindsight import reused
from skillratchet.gate.labels import changed_identity
from skillratchet.gate.matching import CaseIndex
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.terms import Terms, final_terms, validation_terms
from skillratchet.harness.bench import TRIES, Bench, OutageError, runs_of, side_of
from skillratchet.harness.graders.judges import Preference
from skillratchet.harness.trials import Observation, Side
from skillratchet.importers.collect import Imported


def offered(sides: list[Side], seen: list[Observation]) -> OfferedRuns:
    runs = [
        Imported(
            run,
            Source(name=side.label or "run", sha256=sha256(run.to_bytes()), format="harness"),
            [],
            [],
        )
        for side, run in zip(sides, runs_of(sides, seen), strict=True)
    ]
    return OfferedRuns(runs, origin="measured")


def with_disputes_for(winner: Preference, seen: list[Observation]) -> list[Observation]:
    return [replace(o.won_by(winner), dispute=None) if o.dispute else o for o in seen]


def cases_in(bench: Bench, schedule: Schedule) -> list[Case]:
    if unknown := [name for name in schedule.order if name not in bench.setup.cases]:
        raise changed_identity(
            bench.setup.evaluation.cases, f"no case {unknown[0]}", "corpus_fingerprint"
        )
    return [bench.setup.cases[name] for name in schedule.order]


def sides_of(session: Session, staged: Staged) -> list[Side]:
    return [
        side_of(session, staged.parent, "parent"),
        side_of(session, staged.candidate, "candidate"),
    ]


def validation_purpose(staged: Staged) -> str:
    return purpose_of(staged.candidate_id, "validation")


def validate(
    bench: Bench,
    session: Session,
    staged: Staged,
    enough: Callable[[list[Observation]], bool] = lambda seen: False,
) -> tuple[list[Side], list[Observation]]:
    cases, sides = cases_in(bench, schedule_for(session, staged)), sides_of(session, staged)
    sides[0] = replace(sides[0], reused=reused(parent_pool(session)))
    gate.require_validity(
        validation_terms(session.objective), len(cases) * bench.setup.evaluation.trials, 0
    )
    return sides, bench.observe(validation_purpose(staged), sides, cases, enough=enough)


def sealed_cases(bench: Bench, session: Session) -> list[Case]:
    """The sealed cases, in seeded order. Checked before the test is claimed."""
    sealed = session.registry.test.cases
    index = CaseIndex(sealed, sealed=True)
    entries = [entry for case in bench.setup.split("test") if index.find(entry := case.entry())]
    if not sealed or len(entries) != len(sealed):
        raise Refusal(
            "invalid_cases",
            f"{bench.setup.evaluation.cases} has {len(entries):,} of the {len(sealed):,} sealed "
            "test cases. Start a successor (`init --from`) whose cases include some with `split: "
            "test`.",
        )
    gate.require_validity(
        final_terms(session.objective), len(entries) * bench.setup.evaluation.trials, 0
    )
    return cases_in(bench, Schedule(session.objective, entries, "test"))


def require_rulings(
    bench: Bench, purpose: str, terms: Terms, sides: list[Side], seen: list[Observation]
) -> None:
    """An open dispute counts as a tie, unless rulings could change the verdict."""
    if not (disputes := bench.list_disputes(purpose, seen)):
        return
    sizes = sides[0].version.bytes, sides[1].version.bytes
    winners: tuple[Preference, ...] = ("a", "b")
    pairings = (pair_runs(*runs_of(sides, with_disputes_for(winner, seen))) for winner in winners)
    if (
        len(
            {
                gate.decide(terms, evidence_of_pairing(p, "measured"), sizes).accepted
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


def observe_test(bench: Bench, sides: list[Side], cases: list[Case]) -> list[Observation]:
    """The best cannot be withdrawn now, so a case on which it alone keeps breaking is a failure."""
    recorder = bench.services.recorder
    while True:
        try:
            return bench.observe(FINAL_TEST, sides, cases)
        except OutageError as outage:
            gap = outage.gaps[-1]
            call = bench.observer.agent_call(FINAL_TEST, sides[1], gap.case, gap.number)
            tries = recorder.failed_tries(call)
            if recorder.earlier(call) or not bench.candidate_alone_broke(
                outage, sides[0], "probe", len(recorder.journal.entries)
            ):
                raise
            if tries >= TRIES:
                recorder.overrule(
                    call, Reply(passed=False, log=f"It broke the agent {tries} times.")
                )
