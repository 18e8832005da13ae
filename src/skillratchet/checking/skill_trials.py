"""One skill's trials in a check: its rounds through `measure`, and why they broke off."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.checking.planned import PURPOSE, PlannedCheck
from skillratchet.checking.rounds import CheckDesign, CheckSample, Pair, take_sample
from skillratchet.checking.storage import CheckCache, keep_whole_pairs
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import ClientAgent, EndpointAgent, Settings
from skillratchet.trials.arms import TrialPair
from skillratchet.trials.budget import Budget, Cap, OutOfBudgetError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.cautions import Cautions
from skillratchet.trials.measure import Harness, MeasurePlan, ProgressStep, TrialRow, measure
from skillratchet.trials.outages import OutageError, outage_refusal
from skillratchet.trials.runner import Runner
from skillratchet.workspace.journal import IndexedCall, Journal

T = TypeVar("T")
_PAIRS_PRICED = 3
_SURELY = 0.7
"""The share of an estimate that the real cost is taken not to fall below."""
_KEY_ENDINGS = ("_KEY", "_TOKEN", "_SECRET")
_NOT_AN_AGENTS = ("GITHUB_", "GH_", "ACTIONS_", "INPUT_")


@dataclass
class SkillTrials:
    """Runs the trials that a skill's rounds ask for."""

    check: PlannedCheck
    runner: Runner
    agents: tuple[NamedAgent, NamedAgent]
    """The old side's and the new side's."""
    journal: Journal
    is_first: bool
    """Whether no other skill is run before it."""
    pairs: list[TrialPair] = field(default_factory=list)
    reused: int = 0
    """The trials that came from the cache."""
    cap: Cap | None = None
    prices_its_first_round: bool = False
    """Whether to stop at once if --max-cost could not pay for that round, and so for no verdict."""

    _too_dear: Refusal | None = None

    @staticmethod
    def of(
        check: PlannedCheck,
        runner: Runner,
        agents: tuple[NamedAgent, NamedAgent],
        cache: CheckCache,
        position: int,
    ) -> "SkillTrials":
        """With the whole pairs that the cache has at this position."""
        journal = cache.journal(position)
        own = replace(runner, cache=CallCache(journal), cautions=Cautions(has_objective=False))
        if not cache.is_replay:
            keep_whole_pairs(check, own, journal.entries)
        return SkillTrials(check, own, agents, journal, is_first=not position)

    def run(self, wanted: Mapping[int, range], step: ProgressStep) -> dict[int, list[Pair]] | None:
        """None at a cap. With one arm, its trial stands on both sides of a pair."""
        check, cases = self.check, self.check.cases
        # The cases take turns, so that a slow hour falls on all of them.
        order = sorted((n - span.start, case, n) for case, span in wanted.items() for n in span)
        rows = [TrialRow(cases[case], number, check.arms) for _, case, number in order]
        kept = self._kept(wanted)
        try:
            enough = partial(self._is_too_dear, wanted, copy(self.runner.budget))
            plan = MeasurePlan(purpose=PURPOSE, explain=self._refusal, step=step, enough=enough)
            pairs = measure(Harness(runner=self.runner, suite=check.suite), rows, plan)
        except OutOfBudgetError as spent:
            self.cap = spent.cap
            return None
        except Refusal as refusal:
            is_first_outage = refusal.code == "agent_unavailable" and self.is_first
            if is_first_outage and (key := _missing_key(check, self.journal.entries)):
                refusal.details["missing_secret"] = key
            raise
        if self._too_dear:
            raise self._too_dear
        self.pairs += pairs
        self.reused += kept
        blocks = defaultdict(list)
        for (_, case, _), pair in zip(order, pairs, strict=True):
            blocks[case].append((pair.trials[0], pair.trials[-1]))
        return blocks

    def _is_too_dear(self, wanted: Mapping[int, range], before: Budget, _: object) -> bool:
        """Only a call shows the price, so this is asked after each of the first few pairs."""
        budget, per_row = self.runner.budget, self.check.calls_per_row
        cap = next((cap for cap in budget.caps if cap.rule == "max_cost"), None)
        calls, cost = budget.calls - before.calls, budget.cost - before.cost
        if self.pairs or not (cap and self.prices_its_first_round and cost):
            return False
        if not per_row <= calls <= per_row * max(_PAIRS_PRICED, self.runner.executor.jobs):
            return False
        rest = cost / calls * self.new_calls(wanted)
        if budget.cost + rest * _SURELY > cap.left:
            one_trial = cost / calls * per_row * len(self.check.cases)
            self._too_dear = cap.refusal(
                f"{cap.left:g} cannot pay for the first round of {self.check.name}. Its first "
                f"{calls:,} calls cost {cost:.3g}, so the rest would cost about {rest:.3g}.",
                f"Raise it to {math.ceil((budget.cost + rest) * (1 + cap.slack))} or more, and the "
                f"calls so far are kept. With --trials 1 it is about {one_trial:.3g} in all.",
            )
        return self._too_dear is not None

    def new_calls(self, wanted: Mapping[int, range]) -> int:
        """The most that those of these trials take which the cache lacks, without retries."""
        rows = sum(map(len, wanted.values())) - self._kept(wanted) // len(self.check.arms)
        return rows * self.check.calls_per_row

    def _kept(self, wanted: Mapping[int, range]) -> int:
        check, cases = self.check, self.check.cases
        specs = (
            check.spec(side, cases[case], number)
            for case, numbers in wanted.items()
            for number in numbers
            for side in range(len(check.arms))
        )
        return sum(self.runner.cache.get(spec.key) is not None for spec in specs)

    def _refusal(self, outage: OutageError) -> Refusal:
        old, new = (outage.gaps[0].trials[side].passed is None for side in (0, -1))
        advice = _advice(self.check, is_old=old) if old != new else None
        return outage_refusal(outage, self.agents[not old], advice)


def sample_skill(
    check: PlannedCheck,
    design: CheckDesign,
    runner: Runner,
    agents: tuple[NamedAgent, NamedAgent],
    cache: CheckCache,
    position: int,
) -> tuple[CheckSample, SkillTrials]:
    """All of a check's rounds. Listeners hear of them as one step."""

    def sampled() -> tuple[CheckSample, SkillTrials]:
        trials = SkillTrials.of(check, runner, agents, cache, position)
        trials.prices_its_first_round = True

        def run(wanted: Mapping[int, range]) -> dict[int, list[Pair]] | None:
            step = ProgressStep(check.name, len(trials.pairs), design.most_pairs)
            return trials.run(wanted, step)

        return take_sample(design, run), trials

    return with_one_model(sampled, cache, [position])


def with_one_model(run: Callable[[], T], cache: CheckCache, positions: Sequence[int]) -> T:
    """Trials from before a pause are dropped if the model turns out to be another one now."""
    has_earlier_calls = cache.has_calls(positions)
    while True:
        try:
            return run()
        except Refusal as refusal:
            if refusal.code != "evaluation_identity_mismatch":
                raise
        for position in positions:
            cache.emptied(position, "the provider now reports another model")
        if not has_earlier_calls:
            raise Refusal(
                "evaluation_identity_mismatch",
                "The provider reported two models in this check, so the sides cannot be compared.",
                "Name one model, as in `--agent claude:MODEL`.",
            )
        has_earlier_calls = False


def _advice(check: PlannedCheck, *, is_old: bool) -> str:
    """For an agent that broke on one side of a pair, and ran on the other."""
    again = "run the same command again."
    if check.arms[0].guest:
        flag = "--against-agent" if is_old else "--agent"
        return f"but only the one that {flag} names. Mend that and {again}"
    if not is_old:
        return f"but only on the new side, so the change may be the cause. Look at it, and {again}"
    if check.arms[0].target.is_empty:
        return f"but only with no skill, when its `skill_dir` is empty. Allow for that, and {again}"
    return f"but only on the old side. Compare with another version, or {again}"


def _missing_key(check: PlannedCheck, calls: Sequence[IndexedCall]) -> str | None:
    """The empty variable of an agent or a judge that was called, and never once answered."""
    specs = [check.spec(side, check.cases[0], 1) for side in (0, -1)]
    agents = {("agent", spec.key.agent_fingerprint): spec.agent for spec in specs}
    for judge in (agent.settings for agent in check.suite.agents[1:]):
        for spec in specs:
            agents["judge", spec.key.for_grading("judge", judge).agent_fingerprint] = judge
    for called, agent in agents.items():
        own = [call for call in calls if (call.role, call.agent_fingerprint) == called]
        if own and all(call.failed for call in own) and (name := _empty_variable(agent)):
            return name
    return None


def _empty_variable(agent: Settings) -> str | None:
    """A user's own agent names none. But CI sets the variable of a withheld secret to nothing."""
    if isinstance(agent, EndpointAgent):
        return None if os.environ.get(agent.api_key_env) else agent.api_key_env
    if isinstance(agent, ClientAgent):
        names = clients()[agent.kind].key_variables
        return None if any(map(os.environ.get, names)) else names[0]
    empty = (name for name, value in sorted(os.environ.items()) if not value)
    keys = (name for name in empty if name.upper().endswith(_KEY_ENDINGS))
    return next((name for name in keys if not name.startswith(_NOT_AN_AGENTS)), None)
