"""Caps on calls, cost and time. No call starts that could take spending past one."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import Allowance, Options


class Cap(NamedTuple):
    """What is left under one cap. A lifetime cap is the objective's; any other is a flag's."""

    rule: str
    left: float
    lifetime: bool = False

    @property
    def flag(self) -> str:
        """Such as `--max-calls`."""
        return "--" + self.rule.replace("_", "-")

    def refusal(self, what_it_did: str, advice: str) -> Refusal:
        """For a flag's cap. `what_it_did` follows the flag's name."""
        return Refusal("budget_exhausted", f"{self.flag} {what_it_did}", advice, rule=self.rule)

    @property
    def slack(self) -> float:
        """The share of what is left that a plan should not count on. Cost and time are guesses."""
        return {"max_cost": 0.15, "max_minutes": 0.25}.get(self.rule, 0)


def caps_of(options: Options) -> list[Cap]:
    """The caps on one command."""
    limits = {rule: getattr(options, rule) for rule in ("max_calls", "max_cost", "max_minutes")}
    return [Cap(rule, limit) for rule, limit in limits.items() if limit is not None]


class OutOfBudgetError(Exception):
    def __init__(self, cap: Cap) -> None:
        super().__init__(cap.rule)
        self.cap = cap


@dataclass
class Unpriced:
    """The cost of calls that were cut short, and so gave none.

    It is estimated at the mean price of a token in the calls that gave both. A time-out or a crash
    that gave no tokens either is taken to have cost as much as the mean call.
    """

    tokens: float = 0
    calls: int = 0
    priced_calls: int = 0
    cost_of_calls: float = 0
    priced_tokens: float = 0
    priced_cost: float = 0

    def note(
        self, cost: float | None, tokens: float | None, *, is_cut_short: bool, has_run: bool = False
    ) -> None:
        """`has_run` tells a call that worked for a while from one that was turned away."""
        if cost is not None:
            self.priced_calls += 1
            self.cost_of_calls += cost
            if tokens:
                self.priced_tokens += tokens
                self.priced_cost += cost
        elif has_run and not tokens:
            self.calls += 1
        elif is_cut_short:
            self.tokens += tokens or 0

    def cost_of(self, tokens: float, calls: int = 0) -> float:
        by_tokens = tokens * self.priced_cost / self.priced_tokens if self.priced_tokens else 0
        return by_tokens + calls * self.cost_of_calls / max(1, self.priced_calls)


@dataclass
class Budget:
    caps: list[Cap]
    costs: list[float] = field(default_factory=list)
    """Of every call in the experiment that was answered before this command."""
    calls: int = 0
    cost: float = 0
    held_calls: int = 0
    """Kept back for the final test, under the lifetime caps."""
    unpriced: Unpriced = field(default_factory=Unpriced)
    """Over the whole experiment."""

    def __post_init__(self) -> None:
        self._start = time.monotonic()
        self._seen, self._total = len(self.costs), math.fsum(self.costs)
        self.dearest = max(self.costs, default=None)
        self._unpriced_before = self.unpriced.tokens, self.unpriced.calls

    @property
    def unreported_cost(self) -> float:
        """The estimate for this command's calls that were cut short."""
        tokens, calls = self._unpriced_before
        return self.unpriced.cost_of(self.unpriced.tokens - tokens, self.unpriced.calls - calls)

    def charge_for(self, metered: bool, output: AgentOutput) -> None:
        self.charge(metered, output.cost, answered=output.error is None)
        self.calls += output.user_calls or 0
        is_cut_short = output.timed_out or output.error is not None
        has_run = metered and (output.timed_out or bool(output.crashed))
        self.unpriced.note(output.cost, output.tokens, is_cut_short=is_cut_short, has_run=has_run)
        if is_cut_short and output.cost is None and self.dearest:
            self.dearest = max(self.dearest, self.unpriced.cost_of(output.tokens or 0))

    def charge(self, metered: bool, cost: float | None, *, answered: bool) -> None:
        self.calls += metered
        self.cost += cost or 0
        if cost is not None or (answered and metered):
            self.dearest = max(self.dearest or 0, cost or 0)
            self._seen, self._total = self._seen + 1, self._total + (cost or 0)

    @property
    def seconds_left(self) -> float:
        minutes = (cap.left for cap in self.caps if cap.rule == "max_minutes")
        return 60 * min(minutes, default=math.inf) - (time.monotonic() - self._start)

    def out_of_time(self) -> Cap | None:
        """The cap on time, once it is reached. Unlike the others, it ends calls in flight."""
        timed = (cap for cap in self.caps if cap.rule == "max_minutes")
        return next(timed) if self.seconds_left <= 0 else None

    @property
    def must_go_singly(self) -> bool:
        """Until one call has shown what a call costs, a cap on cost allows one at a time."""
        return self.dearest is None and any(cap.rule == "max_cost" for cap in self.caps)

    def calls_left(self) -> tuple[float, Cap | None]:
        """About how many more calls fit, at the cost and the pace so far, and under which cap."""
        mean, elapsed = self._total / max(1, self._seen), time.monotonic() - self._start
        found: list[tuple[float, Cap | None]] = [(math.inf, None)]
        for cap in self.caps:
            held = self.held_calls * cap.lifetime
            if cap.rule == "max_calls":
                found.append((cap.left - self.calls - held, cap))
            elif cap.rule == "max_cost" and mean:
                found.append(((cap.left - self._spent(cap)) / mean - held, cap))
            elif cap.rule == "max_minutes" and self.calls:
                found.append((self.seconds_left * self.calls / elapsed, cap))
        return min(found, key=lambda each: (each[0], not (each[1] and each[1].lifetime)))

    def allowance(self) -> Allowance:
        """The tightest cap of each kind."""
        calls = [
            max(0, int(cap.left) - self.held_calls * cap.lifetime)
            for cap in self.caps
            if cap.rule == "max_calls"
        ]
        costs = [max(0, cap.left) for cap in self.caps if cap.rule == "max_cost"]
        return Allowance(
            calls=min(calls, default=None),
            cost=min(costs, default=None),
            seconds_left=left if math.isfinite(left := self.seconds_left) else None,
        )

    def _spent(self, cap: Cap) -> float:
        earlier = self.unpriced.cost_of(*self._unpriced_before) * cap.lifetime
        return self.cost + self.unreported_cost + earlier

    def blocking(self, calls: int, planned: int = 0) -> Cap | None:
        """The cap that would break with `calls` in flight and `planned` more to come.

        A call in flight is taken to cost as much as the dearest so far, and a later one the mean.
        """
        mean = self._total / max(1, self._seen)
        for cap in sorted(self.caps, key=lambda cap: not cap.lifetime):
            later = planned + self.held_calls * cap.lifetime
            if cap.rule == "max_calls" and self.calls + calls + later > cap.left:
                return cap
            expected = round(self._spent(cap) + calls * (self.dearest or 0) + later * mean, 9)
            is_too_dear = expected > cap.left or cap.left <= 0
            if cap.rule == "max_cost" and calls + planned and is_too_dear:
                return cap
            if cap.rule == "max_minutes" and self.seconds_left <= 0:
                return cap
        return None
