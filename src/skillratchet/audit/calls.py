"""The ledger held against the journal of calls, and the journal against the ledger."""

import math
from collections.abc import Iterator, Sequence

from skillratchet.audit import ablation, pool
from skillratchet.audit.backing import Backing, Side
from skillratchet.audit.call_log import Batch, CallLog
from skillratchet.audit.conduct import TRANSFER, Conduct
from skillratchet.contracts import events
from skillratchet.contracts.audits import AuditFinding, Disclosure
from skillratchet.contracts.calls import FINAL_TEST, purpose_of
from skillratchet.contracts.errors import count, join_truncated
from skillratchet.contracts.events import Event, Submission
from skillratchet.controller.validation import parent_pool
from skillratchet.evaluation.calls import fingerprint_of
from skillratchet.evaluation.freezing import harness_fingerprint
from skillratchet.workspace.call_index import IndexedCall
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Journal
from skillratchet.workspace.state import State

_MOST_FINDINGS = 20


def purpose_behind(state: State, event: events.Judged | events.TestJudged) -> str:
    if isinstance(event, events.TestJudged):
        return FINAL_TEST
    name = state.candidate(event.candidate_id).staged.measured_as
    return purpose_of(name, "screen" if event.stage == "screen" else "validation")


class CallCheck:
    """Is given the events in order. `sizes` are the journal's at each of the ledger's charges."""

    def __init__(self, journal: Journal, sizes: Sequence[int]) -> None:
        self._journal, self._sizes = journal, iter(sizes)
        self._log = CallLog()
        self._conduct: Conduct | None = None
        self._covered = 0
        self._calls: list[IndexedCall] = []
        """What the next charge should cover or, after the last, what is still uncharged."""
        self._faults: dict[str, list[IndexedCall]] = {}
        self._transfers: set[tuple[str, str | None]] = set()
        """The agents and versions that a recorded transfer run compared."""
        self._advance()

    @property
    def has_uncharged(self) -> bool:
        return bool(self._calls)

    def problems(self, workspace: Workspace, event: Event) -> Iterator[str]:
        """What the journal says against this event."""
        evidence = getattr(event, "evidence", None)
        if isinstance(event, events.CallsCharged):
            yield from self._charge(workspace, event)
        elif isinstance(event, events.Ruled):
            if event.dispute not in self._log.disputes:
                yield "the journal holds no such dispute"
        elif isinstance(event, events.RoundFitted):
            yield from _not_borne_out(pool.unbacked_cases(workspace, event, self._log))
        elif isinstance(event, events.Ablated):
            yield from _not_borne_out(ablation.unbacked_cases(workspace, event, self._log))
        elif isinstance(evidence, Submission) and evidence.origin == "measured":
            if evidence.objects:
                yield from self._results(workspace, event, evidence)
            elif isinstance(event, events.AttemptRefused):
                yield from self._outage(workspace.state, event)

    def check_uncharged(self, workspace: Workspace) -> None:
        """Call it after the last event."""
        self._check_calls(workspace)

    def findings(self) -> Iterator[AuditFinding]:
        """The calls that the ledger cannot account for, with one finding for each fault."""
        for fault, calls in list(self._faults.items())[:_MOST_FINDINGS]:
            place = calls[0].place.name
            more = f" The same holds for {count(len(calls) - 1, 'later call')}." * bool(calls[1:])
            message = (
                f"{place}: this call {fault}.{more} Restore the ledger and the journal from a "
                "copy that you trust."
            )
            yield AuditFinding(code="journal_mismatch", place=place, message=message)

    def disclosures(self, state: State) -> Iterator[Disclosure]:
        yield from pool.disclose_looks_at_drafts(state, self._journal.entries)
        ran = {
            (call.agent_fingerprint, call.skill_fingerprint)
            for call in self._journal.entries
            if (call.role, call.purpose) == ("agent", TRANSFER) and not call.failed
        }
        if ran - self._transfers:
            message = "A transfer run made calls, but has no verdict. They may have shown harm."
            yield Disclosure(code="transfer_unrecorded", message=message)

    def _advance(self) -> None:
        """A charge that ends inside a line covers nothing."""
        prefixes, size = self._journal.prefixes, next(self._sizes, None)
        end = None if size is None else prefixes.get(size, prefixes[0]).calls
        self._calls = self._journal.entries[self._covered : end]
        self._covered += len(self._calls)
        self._log.advance(self._calls)

    def _check_calls(self, workspace: Workspace) -> None:
        self._conduct = self._conduct or Conduct(workspace, harness_fingerprint(workspace))
        for call, fault in self._conduct.faults(workspace.state, self._calls):
            self._faults.setdefault(fault, []).append(call)

    def _charge(self, workspace: Workspace, event: events.CallsCharged) -> Iterator[str]:
        calls, prefix = self._calls, self._journal.prefixes.get(event.journal_bytes)
        is_in_order = prefix is not None and prefix.calls == self._covered
        try:
            self._check_calls(workspace)
        finally:
            self._advance()
        cost = sum(call.cost or 0 for call in calls)
        if (
            not (prefix and is_in_order and prefix.is_as_charged(event))
            or sum(call.metered for call in calls) != event.calls
            or not math.isclose(cost, event.cost, abs_tol=1e-12)
        ):
            yield "the journal holds other calls than it counts"

    def _outage(self, state: State, event: events.AttemptRefused) -> Iterator[str]:
        name = state.candidate(event.candidate_id).staged.measured_as
        purposes = {purpose_of(name, stage) for stage in ("screen", "validation")}
        if purposes.isdisjoint(self._log.failed_purposes):
            yield f"the journal holds no failed call for {event.candidate_id}"

    def _results(self, workspace: Workspace, event: Event, evidence: Submission) -> Iterator[str]:
        state, evaluation = workspace.state, workspace.objective.evaluation
        if evaluation is None:
            yield "the objective has no `evaluation` to measure with"
            return
        sides = _sides(workspace, event, evidence)
        rulings = {ruling.dispute: ruling.winner for ruling in state.noted(events.Ruled)}
        misfits = {
            batch: Backing(
                log=self._log,
                batch=batch,
                sides=sides,
                grader=evaluation.grader,
                rulings=rulings,
                is_whole=getattr(event, "stage", "validation") == "validation",
                is_shared=isinstance(event, events.TransferRecorded | events.NoiseRecorded),
            ).unbacked()
            for batch in self._batches(state, event, fingerprint_of(evaluation.agent_or_suite))
        }
        fitting = [batch for batch, cases in misfits.items() if not cases]
        if isinstance(event, events.TransferRecorded):
            self._transfers |= {
                (batch.agent_fingerprint, side.version.fingerprint)
                for batch in fitting
                for side in sides
            }
        if not misfits:
            yield "the journal holds no call for it"
        elif not fitting:
            nearest = min(misfits.values(), key=len)
            is_sealed = isinstance(event, events.TestEvent)
            which = "test cases" if is_sealed else join_truncated(sorted(nearest))
            yield f"the journal does not bear out its results for {which}"

    def _batches(self, state: State, event: Event, agent: str) -> list[Batch]:
        """Where its calls can be. The event does not say which transfer or noise run it was."""
        if isinstance(event, events.TransferRecorded):
            return [batch for batch in self._log.batches if batch.purpose == TRANSFER]
        if isinstance(event, events.NoiseRecorded):
            return [batch for batch in self._log.batches if batch.purpose.startswith("noise ")]
        if isinstance(event, events.TestEvent):
            return [Batch(FINAL_TEST, agent)]
        name = state.candidate(getattr(event, "candidate_id", "")).staged.measured_as
        stage = "screen" if getattr(event, "stage", None) == "screen" else "validation"
        return [Batch(purpose_of(name, stage), agent)]


def _not_borne_out(cases: set[str]) -> Iterator[str]:
    if cases:
        yield f"the journal does not bear out its results for {join_truncated(sorted(cases))}"


def _sides(workspace: Workspace, event: Event, evidence: Submission) -> list[Side]:
    state = workspace.state
    first, second = map(workspace.run, evidence.objects)
    if isinstance(event, events.NoiseRecorded):
        # A person may have promoted another version while the two runs were made.
        ran = next(
            (
                v
                for v in (state.best, *state.versions())
                if v.fingerprint == first.skill_fingerprint
            ),
            state.best,
        )
        return [Side(ran, "first", first), Side(ran, "second", second)]
    if isinstance(event, events.TransferRecorded | events.TestEvent):
        return [Side(state.baseline, "parent", first), Side(state.best, "candidate", second)]
    staged = state.candidate(getattr(event, "candidate_id", "")).staged
    pooled = {} if getattr(event, "stage", None) == "screen" else parent_pool(workspace).reused
    return [
        Side(staged.parent, "parent", first, frozenset(pooled)),
        Side(staged.candidate, "candidate", second),
    ]
