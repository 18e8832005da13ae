"""Measured evidence and charges, held against the journal of calls."""

import hashlib
import math
from collections.abc import Iterator

from skillratchet.contracts import events
from skillratchet.contracts.calls import FINAL_TEST, purpose_of
from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.evaluation import PairwiseGrader
from skillratchet.contracts.events import Event
from skillratchet.controller.validation import parent_pool
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.state import State


def purpose_behind(state: State, event: events.Judged | events.TestJudged) -> str:
    if isinstance(event, events.TestJudged):
        return FINAL_TEST
    name = state.candidate(event.candidate_id).staged.measured_as
    return purpose_of(name, "screen" if event.stage == "screen" else "validation")


class CallCheck:
    """Is given the events in order."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._line, self._size, self._digest = journal, 0, 0, hashlib.sha256()
        self._verdicts: dict[tuple[object, ...], set[bool | None]] = {}
        for entry in journal.entries:
            if entry.reply.error is None and entry.skill_fingerprint:
                key = entry.purpose, entry.skill_fingerprint, entry.case_id, entry.trial
                self._verdicts.setdefault(key, set()).add(entry.reply.passed)

    def problems(self, workspace: Workspace, event: Event) -> Iterator[str]:
        if isinstance(event, events.CallsCharged):
            yield from self._charge(event)
        elif (
            isinstance(event, events.Judged | events.TestJudged)
            and event.evidence.origin == "measured"
        ):
            yield from self._evidence(workspace, event)

    def _charge(self, event: events.CallsCharged) -> Iterator[str]:
        added = self._journal.data[self._size : event.journal_bytes]
        entries = self._journal.entries[self._line : self._line + added.count(b"\n")]
        self._digest.update(added)
        self._line, self._size = self._line + len(entries), event.journal_bytes
        cost = sum(entry.reply.cost or 0 for entry in entries)
        if (
            self._digest.hexdigest() != event.journal_sha256
            or sum(entry.metered for entry in entries) != event.calls
            or not math.isclose(cost, event.cost, abs_tol=1e-12)
        ):
            yield "the journal holds other calls than it counts"

    def _evidence(
        self, workspace: Workspace, event: events.Judged | events.TestJudged
    ) -> Iterator[str]:
        evaluation, purpose = workspace.objective.evaluation, purpose_behind(workspace.state, event)
        # A pairwise verdict belongs to no single call, so only the calls' presence can be checked.
        relative = evaluation is not None and isinstance(evaluation.grader, PairwiseGrader)
        unbacked = set()
        is_validation = isinstance(event, events.Judged) and event.stage != "screen"
        pooled = parent_pool(workspace).reused if is_validation else {}
        for side, run in enumerate(map(workspace.run, event.evidence.objects)):
            # A reused run was held against the journal when it was first recorded.
            for case in (case for case in run.cases if side or case.id not in pooled):
                for number, trial in case.trials.items():
                    seen = self._verdicts.get(
                        (purpose, run.skill_fingerprint, case.id, number), set()
                    )
                    backed = bool(seen) and (
                        relative or trial.passed in seen or (trial.passed and seen == {None})
                    )
                    if trial.passed is not None and not backed:
                        unbacked.add(case.id)
        if unbacked:
            which = "test cases" if purpose == FINAL_TEST else join_truncated(sorted(unbacked))
            yield f"the journal does not bear out its results for {which}"
