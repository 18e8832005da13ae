"""The pool's contents. All of it follows from the ledger and its objects."""

from dataclasses import dataclass, field
from functools import cached_property

from skillratchet.base.errors import Refusal
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.evaluation import PairwiseGrader
from skillratchet.contracts.events import RoundFitted, RoundPlanned, Version
from skillratchet.contracts.pool import Estimate, Fit, Plan, RoundResults
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import pool_fit
from skillratchet.gate.pairing import UnitName, count_units, unit_names
from skillratchet.gate.pool_design import Contest, Round, has_values_by_case
from skillratchet.skill.tree import Package
from skillratchet.skill.weave import Weave
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.pool_state import PoolState


@dataclass(frozen=True)
class Foundation:
    """What a new edit is written on: the best, with some of the draft's edits."""

    package: Package
    edits: tuple[str, ...] = ()


@dataclass
class _Woven:
    origin: Version
    weave: Weave
    names: list[str] = field(default_factory=list)
    stale: set[str] = field(default_factory=set)


class Pool:
    """`Pool.of` gives the one that a workspace handle keeps, so each edit is woven only once."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._woven: _Woven | None = None
        self._rounds: dict[tuple[str, str], Round] = {}
        self.judged: dict[int, Decision | None] = {}
        """By its round's number: the verdict on a draft's run on unseen cases, once it is known."""

    @staticmethod
    def of(workspace: Workspace) -> "Pool":
        return workspace.derived(Pool)

    @property
    def state(self) -> PoolState:
        return self.workspace.state.pool

    @cached_property
    def train_units(self) -> dict[str, UnitName]:
        """By the id of each case that the search may use."""
        workspace = self.workspace
        cases = workspace.registry.for_the_search
        names = unit_names(workspace.rules, cases, workspace.objective.statistics.unit)
        return {case.id: name for case, name in zip(cases, names, strict=True)}

    @cached_property
    def validation_size(self) -> tuple[int, int, int]:
        """Its cases, its units and its trials."""
        objective, cases = self.workspace.objective, validation_cases(self.workspace)
        units = count_units(self.workspace.rules, cases, objective.statistics.unit)
        return len(cases), units, objective.evaluation.trials if objective.evaluation else 1

    @property
    def weave(self) -> Weave:
        return self._up_to_date().weave

    @property
    def stale(self) -> list[str]:
        """Live edits that no longer fit the leader, or that need an edit which has left."""
        woven, live = self._up_to_date(), self.state.live
        needs = woven.weave.needs
        return [name for name in live if name in woven.stale or not needs[name] <= live.keys()]

    @property
    def contest(self) -> Contest:
        live, weave, stale = self.state.live, self.weave, self.stale
        return Contest(
            edits=[name for name in live if name not in stale],
            rivals=weave.rivals,
            needs=weave.needs,
            sits_out={
                name: () if edit.pooled.in_sample else edit.pooled.sits_out
                for name, edit in live.items()
            },
        )

    @property
    def fit(self) -> Fit:
        return self.workspace.read(Fit, self.state.fit) if self.state.fit else Fit()

    @property
    def settled(self) -> list[str]:
        return pool_fit.settled(self.workspace.rules.pool, self.contest, self.fit)

    def foundation(self) -> Foundation:
        """The leader with the pool's clear winners. With no search, that is the best itself."""
        if settled := self.settled if self.state.live else []:
            return Foundation(self.weave.package(settled), (*self.state.lead, *settled))
        return Foundation(self.workspace.package(self.workspace.state.leader), (*self.state.lead,))

    def estimate_of(self, name: str) -> Estimate | None:
        """The latest, or the last before it left the pool. None if it has not been tested."""
        edit = self.state.edits[name]
        if edit.closed and edit.closed.estimate:
            return edit.closed.estimate
        if edit.pooled.races:
            return edit.in_its_race
        fit = self.state.fit if name in self.state.live else edit.last_fit
        return self.workspace.read(Fit, fit).estimates.get(name) if fit else None

    def round(self, planned: RoundPlanned, fitted: RoundFitted) -> Round:
        if (key := (planned.plan, fitted.results)) not in self._rounds:
            results = self.workspace.read(RoundResults, fitted.results)
            self._rounds[key] = self.round_with(planned, results)
        return self._rounds[key]

    def round_with(self, planned: RoundPlanned, results: RoundResults) -> Round:
        cases, _, trials = self.validation_size
        plan = self.workspace.read(Plan, planned.plan)
        return Round.of(self.workspace.objective, plan, results, cases * trials)

    def rounds(self, start: int = 0) -> list[Round]:
        """Those that tested mixes, from the round at position `start` on."""
        return [self.round(*each) for each in self.state.rounds[start:] if each[0].tests == "pool"]

    def _up_to_date(self) -> _Woven:
        workspace, names, woven = self.workspace, self.state.woven, self._woven
        origin = workspace.state.leader
        if woven is None or woven.origin != origin or woven.names != names[: len(woven.names)]:
            woven = self._woven = _Woven(origin, Weave(workspace.package(origin)))
        for name in names[len(woven.names) :]:
            edit = self.state.edits[name].pooled
            base, edited = workspace.package(edit.base), workspace.package(edit.edited)
            try:
                woven.weave = woven.weave.with_edit(name, base, edited, edit.on)
            except Refusal as refusal:
                if refusal.code != "merge_conflict":
                    raise
            woven.names.append(name)
            if name not in woven.weave or woven.weave.changes_nothing(name):
                woven.stale.add(name)
        return woven


def obstacle(workspace: Workspace) -> str | None:
    """Why the experiment cannot use a pool, as the start of a sentence. None if it can."""
    objective = workspace.objective
    suite = objective.evaluation and objective.evaluation.suite
    if not workspace.registry.train:
        return "The pool tests edits on train cases, and there are none"
    if not has_values_by_case(objective):
        return f"The pool needs a value for each trial, which {objective.primary_metric} lacks"
    if suite and not suite.takes_cases:
        return "The pool runs single cases, and the suite's command has no {cases}"
    return None


def uses_the_pool(workspace: Workspace) -> bool:
    return workspace.objective.search.strategy in ("auto", "pool") and not obstacle(workspace)


def races_rewrites(workspace: Workspace) -> bool:
    """A pairwise grader cannot grade one version alone, so there a rewrite joins the pool."""
    objective = workspace.objective
    is_pairwise = objective.evaluation and isinstance(objective.evaluation.grader, PairwiseGrader)
    return objective.search.strategy == "auto" and not is_pairwise and not obstacle(workspace)
