"""Supplying the search: when to ask the proposer, and admitting its edits and rewrites."""

from dataclasses import replace
from functools import cached_property

from skillratchet.gate.stops import Stop
from skillratchet.search.candidates import ProposalIntake
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool import recording
from skillratchet.search.pool.contents import Foundation, Pool, races_rewrites
from skillratchet.search.pool.pacing import CAPACITY, CallBudget, OpenEdits
from skillratchet.search.pool.screen import Screen
from skillratchet.search.proposers.proposer import Done, Edit, Proposer, Several, parts_of
from skillratchet.search.train_results import latest_results
from skillratchet.skill.diff import file_changes
from skillratchet.skill.merge import merge
from skillratchet.skill.target import entry_points
from skillratchet.skill.tree import Package
from skillratchet.skill.words import normalized

_REWRITTEN_SHARE = 0.5
"""An edit that removes this share of the skill's SKILL.md is a rewrite, whatever it is called."""
_SHORTEST_QUOTE = 12
_REFUSED_BEFORE_A_ROUND = 2
"""A proposer that repeats itself gets new results to look at before it is asked again."""


class Supply:
    """Asks the proposer for edits, admits them, and makes room for them."""

    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self._evaluator, self._proposer = evaluator, proposer
        self._pool = Pool.of(evaluator.workspace)
        self._intake = ProposalIntake(evaluator, proposer)
        self._screen = Screen(evaluator)
        self._ending: Done | Stop | None = None
        self._ended_at = 0
        self._spent = self._last_cost = 0.0
        self._last_size = 1
        self._round = self._new = self._refused = 0
        """The latest results, and the edits taken and proposals refused since then."""
        self._has_answered = False
        """Whether it has given a whole list since then. It is not asked twice about the same."""

    @property
    def has_ended(self) -> bool:
        return self._ending is not None

    def ending(self) -> Stop:
        assert self._ending is not None
        return self._intake.end(self._ending) if isinstance(self._ending, Done) else self._ending

    def screens(self, stint: CallBudget) -> bool:
        """Try new edits on their own cases, and say whether any was shelved for it."""
        if self._proposer.runs_out or self._ending:
            return False
        shelved = self._screen.shelves(self._last_cost / self._last_size, 2 * stint.pairs_to_search)
        self._new -= shelved
        self._has_answered &= 2 * shelved < self._last_size
        return bool(shelved)

    def begin_a_stint(self) -> None:
        self._spent = 0

    def top_up(self, stint: CallBudget, open_edits: OpenEdits) -> bool:
        """Take one proposal, if one is wanted. Whether it did."""
        rounds = self._pool.state.measurements
        is_idle = not open_edits.is_worth_testing(stint.train_cases)
        if rounds != self._round:
            self._round, self._new, self._refused, self._has_answered = rounds, 0, 0, False
        # A proposer that had nothing to say may find something in later results.
        may_see_more = self._proposer.reads_results and rounds > self._ended_at
        if is_idle and may_see_more and self._ending == Done("proposer_done"):
            self._ending = None
        if self._ending or not stint.pairs_to_search:
            return False
        affordable = stint.proposals_left(self._spent, self._last_cost)
        is_a_round_due = (
            self._has_answered
            or self._new >= CAPACITY / 2
            or self._refused >= _REFUSED_BEFORE_A_ROUND
        )
        if is_idle:
            self._shelve(open_edits.weakest(self._last_size - open_edits.room, at_any_promise=True))
        elif is_a_round_due or affordable <= 0 or not stint.can_test_a_new_edit(open_edits.turns):
            return False
        elif open_edits.room < min(self._last_size, CAPACITY / 2):
            most = min(CAPACITY // 2, affordable * self._last_size)
            return self._shelve(open_edits.weakest(most))
        self._propose()
        return True

    def _shelve(self, names: list[str]) -> bool:
        """An edit that the draft has, or that another needs, stays."""
        pool = self._pool
        needed = (name for edit in pool.state.live for name in pool.weave.needs.get(edit, ()))
        wanted = {*pool.state.draft_edits, *needed}
        spare = [name for name in names if name not in wanted]
        recording.close(pool, [recording.closing(pool, name, "unpromising") for name in spare])
        return bool(spare)

    def _propose(self) -> None:
        evaluator, budget = self._evaluator, self._evaluator.budget
        if self._proposer.reads_results and not self._pool.state.measurements and not self._new:
            latest_results(evaluator)  # so that its calls do not count as the proposal's
        calls, left = budget.calls, budget.calls_left()[0]
        evaluator.runner.listener.note_step("proposing", 0)
        offer = self._proposer.propose(evaluator)
        # Under a cap on cost or time, a proposal weighs as many calls as it leaves no room for.
        lost = left - budget.calls_left()[0]
        self._last_cost = max(budget.calls - calls, lost if lost < left else 0)
        self._spent += self._last_cost
        if isinstance(offer, Done):
            self._ending, self._ended_at = offer, self._round
            return
        parts = parts_of(offer)
        taken = self._intake.take(parts, self._admit)
        self._new, self._last_size = self._new + taken, len(parts)
        self._has_answered = bool(taken) and isinstance(offer, Several)
        self._refused += not taken and not self._proposer.runs_out
        self._ending = self._intake.stop()

    def _admit(self, edit: Edit) -> None:
        workspace = self._evaluator.workspace
        base = edit.made_on or Foundation(
            workspace.package(workspace.state.version(edit.proposal.base or "best"))
        )
        own = [*edit.proposal.repairs, *self._quoted_cases(base.package, edit.package)]
        proposal = replace(edit.proposal, repairs=list(dict.fromkeys(own)))
        edited, is_rewrite = edit.package, edit.is_rewrite or _rewrites(base.package, edit.package)
        races = is_rewrite and races_rewrites(workspace)
        if races and edit.proposal.base:  # it was made on an earlier best
            best = workspace.package(workspace.state.best)
            base, edited = Foundation(best), merge(base.package, best, edited)
        pooled = recording.admit(self._pool, edited, proposal, base, races=races)
        where = "in the next race" if races else "in the pool"
        self._evaluator.log(f"{pooled.edit_id}: {where}. {pooled.hypothesis}")

    def _quoted_cases(self, base: Package, edited: Package) -> list[str]:
        """An edit that quotes a train case was written from it, whether or not it says so."""
        added = (line for change in file_changes(base, edited) for line in change.added)
        text = _spaced("\n".join(added))
        return [name for name, quote in self._quotes.items() if quote in text]

    @cached_property
    def _quotes(self) -> dict[str, str]:
        inputs = ((case.id, _spaced(case.input)) for case in self._evaluator.suite.split("train"))
        return {name: quote for name, quote in inputs if len(quote) >= _SHORTEST_QUOTE}


def _rewrites(base: Package, edited: Package) -> bool:
    entries = entry_points(base.entries)
    changes = (change for change in file_changes(base, edited) if change.path in entries)
    return any(
        len("".join(change.deleted)) >= _REWRITTEN_SHARE * len("".join(change.old))
        for change in changes
    )


def _spaced(text: str) -> str:
    return f" {normalized(text)} "
