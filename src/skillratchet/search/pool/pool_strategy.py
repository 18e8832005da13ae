"""The strategy that tests many edits in every call, and sends the winners to the gate together.

All of its own testing is on train cases. So it can give the gate better candidates, but it cannot
make the gate wrong. With a single holdout, the draft is readied for the final test instead.
"""

import math

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.pool import RoundKind
from skillratchet.experiment import stage
from skillratchet.gate.stops import Stop
from skillratchet.search.candidates import WaitingCandidates
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.night import Strategy
from skillratchet.search.one_at_a_time import OneAtATime
from skillratchet.search.pool import draft, pacing, prospects, recording
from skillratchet.search.pool.contents import Pool, obstacle
from skillratchet.search.pool.pacing import CallBudget, OpenEdits
from skillratchet.search.pool.round_run import run_round
from skillratchet.search.pool.supply import Supply
from skillratchet.search.proposers.proposer import Proposer
from skillratchet.trials.budget import Cap, OutOfBudgetError

_SLACK_FOR_RETRIES = 0.03
_SURE_OF_A_GAIN = 0.7


class PoolStrategy(Strategy):
    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self.evaluator, self.proposer, self._workspace = evaluator, proposer, evaluator.workspace
        self._pool, self._waiting = Pool.of(self._workspace), WaitingCandidates(evaluator)
        self._supply = Supply(evaluator, proposer)
        self._stint = 0, len(self._workspace.state.lineage)
        """The calls and the promotions before this stint."""
        self._seen: object = None
        self._bundle: list[str] = []
        self._instead: Strategy | None = None
        if cause := obstacle(evaluator.workspace):
            message = f"{cause}. So edits are tried one at a time."
            if self._workspace.objective.search.strategy == "pool":
                evaluator.warn("pool_not_used", message)
            else:
                evaluator.log(message)
            self._instead = OneAtATime(evaluator, proposer)

    def step(self) -> Stop | None:
        if self._instead:
            return self._instead.step()
        try:
            return self._step()
        except OutOfBudgetError as spent:
            # No later night may come, and readying a draft takes no call.
            if self._is_single and (spent.cap.lifetime or not self._workspace.registry.unseen):
                self._take_stock()
                self._nominates()
            raise

    def _step(self) -> Stop | None:
        if waiting := self._waiting.oldest:
            if self._is_single and waiting.staged.edits and waiting.status == "staged":
                self._nominate(waiting.staged.candidate_id)
                return None
            return self._waiting.decide(waiting)
        planned = self._pool.state.open_round
        if planned and self.evaluator.runner.cache.calls_in_hand(planned.purpose):
            run_round(self.evaluator, planned)
            return None
        self._take_stock()
        calls, cap = self._call_budget()
        if self._tries_the_draft(calls, is_last=not calls.pairs_before(calls.validation)):
            return None
        if self._searches(calls) or self._tries_the_draft(calls, is_last=True):
            return None
        return self._end_the_stint(calls, cap)

    @property
    def _is_single(self) -> bool:
        return self._workspace.state.has_one_holdout

    def _searches(self, calls: CallBudget) -> bool:
        """Ask for edits or test them. False if there is nothing to do, or no call to do it with."""
        open_edits = self._open_edits()
        return self._supply.top_up(calls, open_edits) or self._runs_a_round(calls, open_edits)

    def _open_edits(self) -> OpenEdits:
        pool, contest, settled = self._pool, self._pool.contest, {*self._pool.settled}
        in_doubt = (pool.state.live[name].pooled for name in contest.edits if name not in settled)
        added = sum(max(0, edit.edited.bytes - edit.base.bytes) for edit in in_doubt)
        # A folder's edits were each written with care, and are all tested.
        is_crowded = not self.proposer.runs_out and pacing.is_crowded(
            added, self._workspace.state.leader.bytes
        )
        return OpenEdits(contest=contest, fit=pool.fit, settled=settled, is_crowded=is_crowded)

    def _take_stock(self) -> None:
        """After each fit or verdict: drop the losers, and choose the draft and its bundle."""
        pool, state = self._pool, self._workspace.state
        seen = pool.state.measurements, len(state.candidates), state.best, pool.state.draft
        if seen == self._seen and not pool.stale:
            return
        while leaving := list(recording.due_to_leave(pool)):
            recording.close(pool, leaving)
            for event in leaving:
                fate = pool.state.state_of(event.edit_id)
                self.evaluator.log(f"{event.edit_id}: {fate}. {event.reason}")
        draft.choose(pool)
        self._seen, self._bundle = (*seen[:-1], pool.state.draft), draft.bundle(pool)

    def _call_budget(self) -> tuple[CallBudget, Cap | None]:
        """With the cap that ends this stint, if one does."""
        budget, suite = self.evaluator.budget, self.evaluator.suite
        (left, cap), validation = budget.calls_left(), self._waiting.calls_to_decide
        if self._is_single:
            validation = len(self._workspace.registry.unseen) * suite.calls_per_pair
        spent = budget.calls - self._stint[0]
        longest = pacing.longest_stint(validation, is_capped=math.isfinite(left))
        if longest - spent < left:
            left, cap = longest - spent, None
        calls = CallBudget(
            spent=spent,
            left=left,
            validation=validation,
            slack=max(cap.slack, _SLACK_FOR_RETRIES) if cap else 0,
            pair=suite.calls_per_pair,
            train_cases=len(self._pool.train_units),
            may_spend_all=not self._is_single or spent + left < 2 * validation,
        )
        return calls, cap

    def _tries_the_draft(self, calls: CallBudget, *, is_last: bool) -> bool:
        """It goes at the end of a stint, or sooner if one edit budget cannot hold it.

        A night that is too short for a whole validation begins one, and the next finishes it.
        """
        pool, bundle = self._pool, self._bundle
        if not bundle or not (is_last or self._overflows(calls)):
            return False
        if self._is_single and (not calls.validation or prospects.was_measured(pool)):
            return self._nominates()
        cap = self.evaluator.budget.blocking(0, calls.validation)
        if cap and (cap.lifetime or calls.total >= calls.validation):
            return False
        can_wait = not is_last or (calls.is_short and self._has_another_night(calls))
        chance = prospects.outlook_for(pool, bundle).chance(bundle)
        if can_wait and chance < pacing.GOOD_CHANCE:
            return False
        if self._is_single:
            return self._runs("draft", len(self._workspace.registry.unseen))
        is_worth_a_try = chance >= pacing.ANY_CHANCE and draft.is_new(pool, bundle)
        if name := self._staged() if is_worth_a_try else None:
            edits = count(len(bundle), "edit")
            self.evaluator.log(f"{name}: staged, to try {edits} on the validation cases.")
        return name is not None

    def _staged(self) -> str | None:
        try:
            return draft.stage_bundle(self._pool, self._bundle)
        except Refusal as refusal:
            if refusal.code not in stage.EDIT_FAULTS:
                raise
            self.evaluator.log(f"The draft could not be staged: {refusal.message}")
            self._bundle = []
            return None

    def _nominates(self) -> bool:
        """If the draft probably beats the best, and has a fair chance in the final test."""
        pool, bundle = self._pool, self._bundle
        if not bundle or prospects.is_known_to_fail(pool, bundle):
            return False
        outlook = prospects.outlook_for(pool, bundle)
        is_better = outlook.gain(bundle).chance >= _SURE_OF_A_GAIN
        if not is_better or outlook.chance(bundle) < pacing.FAIR_CHANCE:
            return False
        if name := self._staged():
            self._nominate(name)
        return name is not None

    def _nominate(self, name: str) -> None:
        draft.nominate(self._pool, name)
        self.evaluator.log(f"{name}: the draft is ready for the final test.")

    def _overflows(self, calls: CallBudget) -> bool:
        """Whether a clear winner waits for room, or its bundles need all the calls left."""
        draft = self._pool.state.whole_draft
        waiting, bundles = {*draft} - {*self._bundle}, math.ceil(len(draft) / len(self._bundle))
        is_late = not calls.pairs_before((bundles + 0.5) * calls.validation)
        return bool(waiting) and (is_late or not waiting.isdisjoint(self._pool.settled))

    def _has_another_night(self, calls: CallBudget) -> bool:
        """Whether edits may still come, and the objective's caps hold a try after this stint."""
        cap = self.evaluator.budget.blocking(0, max(0, int(calls.left)) + calls.validation)
        return not self._supply.has_ended and not (cap and cap.lifetime)

    def _runs_a_round(self, calls: CallBudget, open_edits: OpenEdits) -> bool:
        size = min(pacing.ROUND_PAIRS, calls.pairs_to_search)
        has_a_loser = self._supply.has_ended and open_edits.has_a_likely_loser(calls.train_cases)
        is_useful = has_a_loser or open_edits.is_worth_testing(calls.train_cases)
        return bool(size) and is_useful and self._runs("pool", size)

    def _runs(self, tests: RoundKind, size: int) -> bool:
        if planned := recording.plan(self._pool, tests, size):
            run_round(self.evaluator, planned)
        return planned is not None

    def _warn_of_unshown_edits(self, open_edits: OpenEdits) -> None:
        """Someone who prepared an edit may know that it helps where no train case looks."""
        unshown = [name for name in open_edits.edits if name not in self._pool.state.draft_edits]
        if unshown and self.proposer.runs_out:
            cases = count(len(self._pool.train_units), "train case")
            message = (
                f"The {cases} showed no gain from {join_truncated(unshown)}, so that never went to "
                "the gate. To try an edit there all the same, `stage` it."
            )
            self.evaluator.cautions.add(Notice(code="edits_not_tried", message=message))

    def _end_the_stint(self, calls: CallBudget, cap: Cap | None) -> Stop | None:
        budget, promotions = self.evaluator.budget, len(self._workspace.state.lineage)
        open_edits = self._open_edits()
        is_idle = not (self._pool.state.racing or open_edits.is_worth_testing(calls.train_cases))
        if self._supply.has_ended and is_idle:
            self._warn_of_unshown_edits(open_edits)
            return self._supply.ending()
        if cap:
            raise OutOfBudgetError(cap)
        is_uncapped = math.isinf(budget.calls_left()[0])
        if not calls.spent or (is_uncapped and promotions == self._stint[1]):
            message = (
                f"{count(calls.spent, 'call')} proved nothing new. Run it again to carry on, or "
                "give it a cap to spend."
            )
            return Stop("no_progress", message)
        self._stint = budget.calls, promotions
        self._supply.begin_a_stint()
        return None
