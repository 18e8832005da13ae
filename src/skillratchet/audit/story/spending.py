"""What an experiment spent, in all, by purpose and by candidate."""

from collections import defaultdict
from dataclasses import dataclass, field

from skillratchet.audit.observations import verdicts
from skillratchet.contracts import events
from skillratchet.controller.evidence.stored import spend_around_the_search
from skillratchet.workspace.handle import Workspace


@dataclass
class Spent:
    calls: int = 0
    cost: float = 0
    unpriced: int = 0
    """How many of the calls were answered, but gave no cost."""


@dataclass
class Spending:
    total: Spent = field(default_factory=Spent)
    by_purpose: dict[str, Spent] = field(default_factory=lambda: defaultdict(Spent))
    by_candidate: dict[str, Spent] = field(default_factory=lambda: defaultdict(Spent))
    reached: dict[str, int] = field(default_factory=dict)
    """The tool's own calls so far, when a candidate's last was made."""

    def add(self, purpose: str, candidate: str | None, more: Spent) -> None:
        own = [self.by_candidate[candidate]] if candidate else []
        for spent in (self.total, self.by_purpose[purpose], *own):
            spent.calls += more.calls
            spent.cost += more.cost
            spent.unpriced += more.unpriced


def spending_of(workspace: Workspace) -> Spending:
    spending, candidates = Spending(), workspace.state.candidates
    for call in workspace.journal().entries:
        owner, _, stage = call.purpose.partition(" ")
        is_unpriced = call.metered and call.cost is None and not call.failed
        spent = Spent(call.metered, call.cost or 0, is_unpriced)
        if owner in candidates:
            spending.add(stage, owner, spent)
            spending.reached[owner] = spending.total.calls
        else:
            spending.add(call.purpose.rstrip(" 0123456789"), None, spent)
    for purpose, spend in spend_around_the_search(workspace).items():
        spending.add(purpose, None, _imported(spend))
    for event in verdicts(workspace):
        if isinstance(event, events.Judged) and event.spend.calls:
            spending.add("imported results", event.candidate_id, _imported(event.spend))
    return spending


def _imported(spend: events.Spend) -> Spent:
    return Spent(spend.calls, spend.cost, 0 if spend.cost else spend.calls)
