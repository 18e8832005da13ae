"""A workspace's harness, open for calls."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from skillratchet.contracts import events
from skillratchet.contracts.calls import Listener, Options, Reply
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Agent, PairwiseGrader
from skillratchet.contracts.events import Version
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.evaluation.budget import Budget, Cap
from skillratchet.evaluation.cache import Call, CallCache
from skillratchet.evaluation.executors import executor
from skillratchet.evaluation.scheduler import Routine, Services, run_routines
from skillratchet.evaluation.suite import EvalSuite, scripts_of, verified_suite
from skillratchet.evaluation.trials import Arm, Observer, TrialPair
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.paths import is_evaluation_data
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal

_HUNG_FROM_THE_START = 8
_HUNG_IN_A_ROW = 16
TRIES = 3
"""How often a candidate may break the agent while its parent runs."""


class OutageError(Exception):
    """More calls failed, after their retries, than the objective tolerates."""

    def __init__(self, gaps: list[TrialPair]) -> None:
        super().__init__()
        self.gaps = gaps

    def refusal(self) -> Refusal:
        first = self.gaps[0]
        error = next(trial.error for trial in first.trials if trial.passed is None)
        return Refusal(
            "agent_unavailable",
            f"No verdict could be had for case {first.case.id} ({error}). That is no evidence "
            "about any edit. Mend it and run the same command again; finished calls are kept. "
            "If the mend changes a frozen script, start a successor with `init --from`.",
            case_id=first.case.id,
        )


@dataclass(frozen=True)
class Runner:
    workspace: Workspace
    suite: EvalSuite
    observer: Observer
    services: Services
    listener: Listener
    tolerated: int

    @property
    def budget(self) -> Budget:
        return self.services.budget

    @property
    def is_pairwise(self) -> bool:
        return isinstance(self.suite.evaluation.grader, PairwiseGrader)

    def calls_for(self, cases: int) -> int:
        return cases * self.suite.evaluation.trials * self.observer.calls_per_pair

    def with_agent(self, agent: Agent, folder: Path) -> "Runner":
        scripts = {name: sha256((folder / name).read_bytes()) for name in scripts_of(agent, folder)}
        other = replace(
            self.observer,
            agent=agent,
            agent_base=folder,
            agent_scripts=sha256(canonical([folder.name, scripts])),
        )
        return replace(self, observer=other)

    def observe(
        self,
        purpose: str,
        sides: list[Arm],
        cases: Sequence[Case],
        trials: Iterable[int] | None = None,
        enough: Callable[[list[TrialPair]], bool] = lambda seen: False,
        tolerated: int | None = None,
    ) -> list[TrialPair]:
        """Each case's trials in turn. Raises OutageError or OutOfBudgetError if that cannot be."""
        numbers = list(trials or range(1, self.suite.evaluation.trials + 1))
        most, gaps = self.tolerated if tolerated is None else tolerated, []

        def look(seen: list[TrialPair]) -> bool:
            total = len(cases) * len(numbers)
            self.listener.progress(purpose, len(seen), total, self.budget.calls, self.budget.cost)
            if seen[-1].is_gap:
                gaps.append(seen[-1])
            return len(gaps) > most or bool(_hung(seen)) or enough(seen)

        routines = (self.observer.observe(purpose, sides, c, n) for c in cases for n in numbers)
        seen = run_routines(self.services, routines, look)
        if hung := _hung(seen):
            cause = "every call ran out of time, on both sides"
            for pair, side in product(hung, sides):
                call = self.observer.agent_call(purpose, side, pair.case, pair.number)
                self.services.cache.overrule(call, Reply(error=cause))
            raise OutageError([replace(pair, trials=[Trial(None, cause)] * 2) for pair in hung])
        if len(gaps) > most or (seen and len(gaps) == len(seen)):
            raise OutageError(gaps)
        return seen

    def candidate_alone_broke(
        self, outage: OutageError, parent: Arm, purpose: str, attempt: int
    ) -> bool:
        """A fresh call decides, because the agent may have died just after the parent's turn."""
        if any(gap.trials[0].passed is None for gap in outage.gaps):
            return False
        try:
            probe = replace(parent, label=f"probe {attempt}")
            self.observe(purpose, [probe], [outage.gaps[-1].case], [1], tolerated=0)
        except OutageError:
            return False
        return True

    def calls_made(self, purpose: str) -> int:
        entries = self.services.cache.journal.entries
        return sum(e.purpose == purpose and e.metered and not e.reply.error for e in entries)

    def has_observed(self, purpose: str, side: Arm, cases: Sequence[Case]) -> bool:
        calls = (self.observer.agent_call(purpose, side, case, 1) for case in cases)
        return all(map(self.services.cache.get, calls))

    def ask(self, call: Call) -> Reply:
        def routine() -> Routine[Reply]:
            return (yield [call])[0]

        return run_routines(self.services, [routine()], lambda _: False)[0]

    def list_disputes(self, purpose: str, seen: list[TrialPair]) -> int:
        """Put the open disputes where `disputes` finds them, and count them."""
        cache, disputes = self.services.cache, [o.dispute for o in seen if o.dispute]
        for dispute in disputes:
            job = self.observer.job(self.observer.agent, {})
            call = Call(job, "dispute", purpose, (dispute.id,), dispute.case_id)
            if cache.get(call) is None:
                fields = {"id": dispute.id, "input": dispute.input, "a": dispute.a, "b": dispute.b}
                cache.put(call, Reply(shown=fields), 1)
        return len(disputes)


def _hung(seen: list[TrialPair]) -> list[TrialPair]:
    """A slow case fails its task. A run of pairs in which nothing ever finishes is a dead agent."""
    latest = seen[-_HUNG_IN_A_ROW:]
    is_dead = len(latest) >= _HUNG_FROM_THE_START and all(
        o.overran and o.trials[1:] for o in latest
    )
    return latest if is_dead else []


def arm_of(workspace: Workspace, version: Version, label: str = "") -> Arm:
    """Without `evals/`, where a skill keeps its own cases and their answers."""
    files = workspace.package(version).files()
    return Arm(version, {p: f for p, f in files.items() if not is_evaluation_data(p)}, label)


def runs_of(sides: list[Arm], seen: list[TrialPair]) -> list[Run]:
    runs = []
    for position, side in enumerate(sides):
        cases: dict[str, CaseResult] = {}
        for observation in seen:
            case = observation.case
            if case.id not in cases:
                cases[case.id] = CaseResult(
                    case.id, {}, case.entry().input, None, case.family, case.tags
                )
            cases[case.id].trials[observation.number] = observation.trials[position]
        runs.append(
            Run("harness", list(cases.values()), skill_fingerprint=side.version.fingerprint)
        )
    return runs


def _budget(workspace: Workspace, journal: Journal, options: Options) -> Budget:
    objective, progress, owed = workspace.objective, workspace.state.progress, journal.charge()
    caps = [
        Cap(rule, limit)
        for rule in ("max_calls", "max_cost", "max_minutes")
        if (limit := getattr(options, rule)) is not None
    ]
    for rule, limit, used in (
        ("max_calls", objective.max_calls, progress.calls + (owed.calls if owed else 0)),
        ("max_cost", objective.max_cost, progress.cost + (owed.cost if owed else 0)),
    ):
        if limit is not None:
            caps.append(Cap(rule, round(limit - used, 9), lifetime=True))
    answered = [e.reply.cost or 0 for e in journal.entries if e.metered and e.reply.error is None]
    return Budget(caps, answered)


@contextmanager
def open_runner(workspace: Workspace, options: Options) -> Iterator[Runner]:
    """The caller holds the lock on calls. They are charged to the ledger however the work ends."""
    root, start = workspace.root, workspace.state.start
    suite, journal = verified_suite(workspace, options.objective_file), workspace.journal()
    evaluation, budget = suite.evaluation, _budget(workspace, journal, options)
    identity = [evaluation.to_json(), suite.frozen(root).model_dump(exclude={"objective_file"})]
    cache = CallCache(journal, sha256(canonical(identity)))
    try:
        with executor(options.jobs, options.scheduler) as workers:
            observer = Observer(
                suite=suite,
                agent=evaluation.agent,
                skill_name=declared_name(workspace.package(start.baseline)) or start.folder,
                base=suite.scripts if workers.remote else suite.folder,
                rulings={r.dispute: r.winner for r in workspace.state.noted(events.Ruled)},
                count_collisions="collision_rate" in workspace.objective.metrics,
            )
            services = Services(workers, cache, budget, evaluation.retries, evaluation.backoff_s)
            tolerated = workspace.objective.max_infrastructure_failures
            yield Runner(
                workspace, suite, observer, services, options.listener or Listener(), tolerated
            )
    finally:
        # Read afresh, because an interrupt can land between a write and our note of it.
        workspace.refresh()
        if charge := workspace.journal().charge():
            workspace.record(charge)
