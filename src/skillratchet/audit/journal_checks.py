"""Checks of the ledger against the journal of calls, and of the journal against the ledger.

Every measured result and every charge must rest on calls in the journal. Every call must be one
that the tool would have made, given the ledger and the calls before it.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from skillratchet.audit.backing import (
    GRADING_ROLES,
    BackedSide,
    Backing,
    CallLog,
    ChargedCalls,
    key_of,
    pair_of,
)
from skillratchet.audit.disclosures import disclose_looks_at_drafts
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.audits import AuditFinding, Disclosure
from skillratchet.contracts.calls import FINAL_TEST, FINAL_TRANSFER, purpose_of
from skillratchet.contracts.evaluation import OtherGrader
from skillratchet.contracts.events import AblationBegun, Event, Submission, Version
from skillratchet.contracts.pool import ARMS, Plan, RaceResults, RoundResults
from skillratchet.contracts.runs import CaseResult, Run
from skillratchet.experiment.freezing import harness_fingerprint
from skillratchet.experiment.schedule import parent_pool
from skillratchet.gate.pool_design import version_on
from skillratchet.search import ablation
from skillratchet.trials.call import OVERALL, fingerprint_of
from skillratchet.trials.graders.kinds_of_grader import GRADERS
from skillratchet.trials.graders.pairwise import Preference
from skillratchet.trials.measure import TRAIN
from skillratchet.trials.outages import NO_SIGNAL
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import IndexedCall, Journal
from skillratchet.workspace.state import State

_TRANSFER = "transfer"
_FOR_A_CANDIDATE = re.compile(r"(c[0-9]{4,}) .+")
_FOR_MIXES = re.compile(r"((?:pool|draft|ablation) [0-9]+)(?: probe)?")
_OF_GUESTS = (_TRANSFER, FINAL_TRANSFER)
_FOR_THE_TEST = (FINAL_TEST, FINAL_TRANSFER, "probe")
"""A probe runs the baseline again on a test case that broke the agent."""
_MEASURING_ROLES = ("agent", *GRADING_ROLES)
_MOST_FINDINGS = 20
_SearchResults = events.RoundFitted | events.Ablated | events.RaceRun


class CallCheck:
    """Checks each event against the journal. The events must be given in order.

    `sizes` are the journal's sizes at each of the ledger's charges.
    """

    def __init__(self, journal: Journal, sizes: Sequence[int]) -> None:
        self._journal, self._sizes = journal, iter(sizes)
        self._log = CallLog()
        self._rules: _CallRules | None = None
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
        elif isinstance(event, _SearchResults):
            if cases := join_truncated(sorted(self._unbacked_mixes(workspace, event))):
                yield f"the journal does not bear out its results for {cases}"
        elif isinstance(evidence, Submission) and evidence.origin == "measured":
            if evidence.objects:
                yield from self._results(workspace, event, evidence)
            elif isinstance(event, events.AttemptRefused):
                yield from self._outage(workspace.state, event)

    def findings(self) -> Iterator[AuditFinding]:
        """The calls that the ledger cannot account for, with one finding for each fault."""
        for fault, calls in list(self._faults.items())[:_MOST_FINDINGS]:
            place = calls[0].place.name
            more = (
                f" The same holds for {count(len(calls) - 1, 'later call')}." if calls[1:] else ""
            )
            message = (
                f"{place}: this call {fault}.{more} Restore the ledger and the journal from a "
                "copy that you trust."
            )
            yield AuditFinding(code="journal_mismatch", place=place, message=message)

    def disclosures(self, state: State) -> Iterator[Disclosure]:
        yield from disclose_looks_at_drafts(state, self._journal.entries)
        ran = {
            (call.agent_fingerprint, call.skill_fingerprint)
            for call in self._journal.entries
            if call.role == "agent" and call.purpose in _OF_GUESTS and not call.failed
        }
        if ran - self._transfers:
            message = "A transfer run made calls, but has no verdict. They may have shown harm."
            yield Disclosure(code="transfer_unrecorded", message=message)

    def _advance(self) -> None:
        """Move on to the next charge's calls. A charge that ends inside a line covers nothing."""
        prefixes, size = self._journal.prefixes, next(self._sizes, None)
        end = None if size is None else prefixes.get(size, prefixes[0]).calls
        self._calls = self._journal.entries[self._covered : end]
        self._covered += len(self._calls)
        self._log.advance(self._calls)

    def check_calls(self, workspace: Workspace) -> None:
        """Check the calls of the next charge or, after the last event, the uncharged ones."""
        self._rules = self._rules or _CallRules(workspace)
        for call, fault in self._rules.faults(workspace.state, self._calls):
            self._faults.setdefault(fault, []).append(call)

    def _charge(self, workspace: Workspace, event: events.CallsCharged) -> Iterator[str]:
        calls, prefix = self._calls, self._journal.prefixes.get(event.journal_bytes)
        is_in_order = prefix is not None and prefix.calls == self._covered
        try:
            self.check_calls(workspace)
        finally:
            self._advance()
        cost = sum(call.cost or 0 for call in calls)
        if (
            not (prefix and is_in_order and prefix.is_as_charged(event))
            or sum(call.calls for call in calls) != event.calls
            or not math.isclose(cost, event.cost, abs_tol=1e-12)
        ):
            yield "the journal holds other calls than it counts"

    def _outage(self, state: State, event: events.AttemptRefused) -> Iterator[str]:
        name = state.candidate(event.candidate_id).staged.measured_as
        purposes = {purpose_of(name, stage) for stage in ("screen", "validation")}
        if purposes.isdisjoint(self._log.failed_purposes):
            yield f"the journal holds no failed call for {event.candidate_id}"

    def _unbacked_mixes(self, workspace: Workspace, event: _SearchResults) -> set[str]:
        """The unsupported cases. Each pair ran its own two mixes, so each is checked by itself."""
        evaluation, wrong = workspace.objective.evaluation, set[str]()
        if evaluation is None:
            return {sides[0].run.cases[0].id for _, sides in _pairs_of_mixes(workspace, event)}
        rulings, agent = _rulings(workspace.state), fingerprint_of(evaluation.agent_or_suite)
        for purpose, sides in _pairs_of_mixes(workspace, event):
            wrong |= Backing(
                log=self._log,
                batch=ChargedCalls(purpose, agent),
                sides=sides,
                grader=evaluation.grader,
                rulings=rulings,
                is_whole=False,
                is_shared=True,
            ).unbacked()
        return wrong

    def _results(self, workspace: Workspace, event: Event, evidence: Submission) -> Iterator[str]:
        state, evaluation = workspace.state, workspace.objective.evaluation
        if evaluation is None:
            yield "the objective has no `evaluation` to measure with"
            return
        sides = _sides(workspace, event, evidence)
        misfits = {
            batch: Backing(
                log=self._log,
                batch=batch,
                sides=sides,
                grader=evaluation.grader,
                rulings=_rulings(state),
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
            is_sealed = isinstance(event, events.TestEvent) or getattr(event, "sealed", None)
            which = "test cases" if is_sealed else join_truncated(sorted(nearest))
            yield f"the journal does not bear out its results for {which}"

    def _batches(self, state: State, event: Event, agent: str) -> list[ChargedCalls]:
        """The batches that may hold the event's calls. Transfer and noise events name none."""
        if isinstance(event, events.TransferRecorded):
            purpose = FINAL_TRANSFER if event.sealed else _TRANSFER
            return [batch for batch in self._log.batches if batch.purpose == purpose]
        if isinstance(event, events.NoiseRecorded):
            return [batch for batch in self._log.batches if batch.purpose.startswith("noise ")]
        return [ChargedCalls(purpose_behind(state, event), agent)]


def purpose_behind(state: State, event: Event) -> str:
    """The purpose of the calls behind a candidate's results, or behind the final test's."""
    if isinstance(event, events.TestEvent):
        return FINAL_TEST
    name = state.candidate(getattr(event, "candidate_id", "")).staged.measured_as
    return purpose_of(name, "screen" if getattr(event, "stage", None) == "screen" else "validation")


def _rulings(state: State) -> dict[str, Preference]:
    return {ruling.dispute: ruling.winner for ruling in state.noted(events.Ruled)}


def _pairs_of_mixes(
    workspace: Workspace, event: _SearchResults
) -> Iterator[tuple[str, list[BackedSide]]]:
    """The purpose of each pair's calls, and its two sides. In a race, each call stands alone."""
    if isinstance(event, events.RaceRun):
        for each in workspace.read(RaceResults, event.results).results:
            version = workspace.state.version(each.edit_id) if each.edit_id else event.challenged
            run = Run("harness", [CaseResult(each.case_id, {each.number: each.trial})])
            yield TRAIN, [BackedSide(version, "", run)]
        return
    results = workspace.read(RoundResults, event.results).pairs
    pairs: Iterable[tuple[str, int, list[Version]]]
    if isinstance(event, events.Ablated):
        begun = workspace.state.noted(AblationBegun)[event.number - 1]
        purpose = begun.purpose
        pairs = (
            (
                row.case_id,
                row.trial,
                [m.version() for m in ablation.mixes_of(workspace, begun, row)],
            )
            for row in ablation.design_of(workspace, begun, event.at_once).rows(len(results))
        )
    elif planned := workspace.state.pool.open_round:
        purpose, plan = planned.purpose, workspace.read(Plan, planned.plan)
        pairs = ((p.case_id, p.trial, [version_on(p, 0), version_on(p, 1)]) for p in plan.pairs)
    else:
        return
    for (case_id, number, versions), trials in zip(pairs, results, strict=True):
        runs = [Run("harness", [CaseResult(case_id, {number: trial})]) for trial in trials]
        yield purpose, [BackedSide(*side) for side in zip(versions, ARMS, runs, strict=True)]


def _sides(workspace: Workspace, event: Event, evidence: Submission) -> list[BackedSide]:
    state = workspace.state
    first, second = map(workspace.run, evidence.objects)
    if isinstance(event, events.NoiseRecorded):
        # A person may have promoted another version while the two runs were made.
        known = state.best, *state.versions()
        ran = next((v for v in known if v.fingerprint == first.skill_fingerprint), state.best)
        return [BackedSide(ran, "first", first), BackedSide(ran, "second", second)]
    if isinstance(event, events.TransferRecorded | events.TestEvent):
        return [
            BackedSide(state.baseline, "parent", first),
            BackedSide(state.best, "candidate", second),
        ]
    staged = state.candidate(getattr(event, "candidate_id", "")).staged
    pooled = {} if getattr(event, "stage", None) == "screen" else parent_pool(workspace).reused
    return [
        BackedSide(staged.parent, "parent", first, frozenset(pooled)),
        BackedSide(staged.candidate, "candidate", second),
    ]


class _CallRules:
    """Finds calls that the tool would never have made or kept.

    The calls must be given in order, each with the state at the charge that covers it.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, state = workspace, workspace.state
        evaluation = state.objective.evaluation
        self._train = {case.id for case in workspace.registry.train}
        self._harness = harness_fingerprint(workspace)
        self._frozen: dict[str, set[str]] = {}
        """The fingerprints that each role may have, where the objective alone tells."""
        if evaluation:
            self._frozen["agent"] = {fingerprint_of(evaluation.agent_or_suite)}
        # An audit loads no plug-in, so it cannot ask one which judges it calls.
        if evaluation and not isinstance(evaluation.grader, OtherGrader):
            called = GRADERS.create(evaluation.grader).agents() if evaluation.grader else ()
            by_cases = state.start.harness and state.start.harness.graders
            graders = {*map(fingerprint_of, called), *(by_cases or ())}
            self._frozen |= dict.fromkeys(GRADING_ROLES, graders)
        self._answers: dict[str, IndexedCall] = {}
        self._graded_by: dict[tuple[object, ...], list[IndexedCall]] = {}
        self._passes, self._loads = Counter[str](), Counter[str]()
        """For each purpose, how many standing answers pass a trial, and loaded the skill."""
        self._overruled = defaultdict[str, set[str]](set)
        """For each purpose, the trials that the control for length left failing."""
        self._reports_loads = False
        self._models: dict[str, str] = {}
        self._is_test_case: dict[str | None, bool] = {}
        self._closed: set[str] = set()
        """Candidates that were decided or withdrawn before the last charge."""

    def faults(self, state: State, calls: list[IndexedCall]) -> Iterator[tuple[IndexedCall, str]]:
        """Each fault's call, and the end of a sentence about that call."""
        screened = (edit.pooled.edited for edit in state.pool.edits.values())
        versions = {None, *(version.fingerprint for version in (*state.versions(), *screened))}
        open_names = {
            name
            for candidate_id, candidate in state.candidates.items()
            if candidate_id not in self._closed
            for name in (candidate_id, candidate.staged.measured_as)
        }
        for call in calls:
            if call.role not in _MEASURING_ROLES:
                continue
            faults = self._ledger_faults(state, call, versions, open_names)
            for fault in (*faults, *self._setting_faults(call), *self._repeat_faults(call)):
                yield call, fault
        self._closed = {name for name, c in state.candidates.items() if not c.undecided}

    def _ledger_faults(
        self, state: State, call: IndexedCall, versions: set[str | None], open_names: set[str]
    ) -> Iterator[str]:
        if named := _FOR_A_CANDIDATE.fullmatch(call.purpose):
            name = named[1]
            if name not in state.candidates:
                yield f"was made for {name}, which the ledger had not staged"
                return
            staged = state.candidates[name].staged
            own = None, staged.parent.fingerprint, staged.candidate.fingerprint
            if name not in open_names:
                yield f"was made for {name} after the ledger had closed it"
            if call.skill_fingerprint not in own:
                yield f"was made for {name}, but ran neither it nor its parent"
        elif mixes := _FOR_MIXES.fullmatch(call.purpose):
            if not self._was_planned(state, mixes[1], call):
                yield "was made for a round or an ablation whose plan does not have it"
        elif call.skill_fingerprint not in versions:
            yield "ran a version of the skill that the ledger had not recorded"
        is_test = call.purpose in _FOR_THE_TEST
        if is_test and not any(opened.evidence.origin == "measured" for opened in state.opened):
            yield "belongs to a final test that the ledger had not opened"
        if self._is_test_case.setdefault(call.case_id, is_test) != is_test:
            yield "ran a case that was used both in the final test and outside it"

    def _was_planned(self, state: State, purpose: str, call: IndexedCall) -> bool:
        """A probe runs single edits, to find the one that breaks the agent on a planned case."""
        if any(begun.purpose == purpose for begun in state.noted(AblationBegun)):
            return call.case_id in self._train
        plan = state.pool.plans.get(purpose)
        return plan is not None and any(
            call.purpose.endswith("probe")
            or (pair.trial == call.trial and call.skill_fingerprint in (None, *pair.fingerprints))
            for pair in self._workspace.read(Plan, plan).pairs
            if pair.case_id == call.case_id
        )

    def _setting_faults(self, call: IndexedCall) -> Iterator[str]:
        allowed = self._frozen.get(call.role)
        # A transfer run names its own agent, and its graders' fingerprints cover that one's code.
        is_frozen = allowed is not None and call.purpose not in _OF_GUESTS
        if is_frozen and call.attempt and call.agent_fingerprint not in (allowed or ()):
            yield f"went to another {call.role} than the objective's"
        if call.harness_fingerprint != self._harness:
            yield "was made with other settings, cases or scripts than `init` froze"
        if call.role == "grader":
            return
        if call.attempt and not call.metered:
            yield "is left out of the count of calls"
        model = None if call.failed else call.model
        if model and self._models.setdefault(call.agent_fingerprint, model) != model:
            yield f"was answered by another model than the same {call.role}'s earlier calls"

    def _repeat_faults(self, call: IndexedCall) -> Iterator[str]:
        """An answer stands, unless it hung, had no grade, or was in a run with no signal."""
        earlier = self._answers.pop(call.key, None)
        is_excused = earlier is not None and call.failed and self._had_no_signal(call)
        self._reports_loads |= call.loaded_skill is not None
        for answer, step in ((earlier, -1), (call, 1)):
            if answer and not answer.failed:
                self._passes[call.purpose] += step * answer.passes_a_trial
                self._loads[call.purpose] += step * bool(answer.loaded_skill)
        if not call.failed:
            self._answers[call.key] = call
        if call.passed is False and not call.attempt and call.skill_fingerprint is None:
            self._overruled[call.purpose].add(call.key)
        if not call.failed and call.role in GRADING_ROLES:
            self._graded_by.setdefault(pair_of(call), []).append(call)
        # A trial's overall grade takes no call. It is held against the calls for its checks.
        if call.attempt == 0 and call.passed and call.role != "grader":
            yield "is a pass for which no call was made"
        if earlier is None:
            return
        if call.attempt or (not call.failed and call.role == "agent"):
            yield "repeats a call that had its answer"
        elif call.failed and not is_excused and self._is_final(earlier):
            yield "takes back a result that had its grade"

    def _had_no_signal(self, call: IndexedCall) -> bool:
        """Whether the call is of a run in which nothing passed, or the skill never loaded."""
        is_unloaded = self._reports_loads and not self._loads[call.purpose]
        has_passes = self._passes[call.purpose] > len(self._overruled[call.purpose])
        return (is_unloaded or not has_passes) and call.reply.error == NO_SIGNAL

    def _is_final(self, answer: IndexedCall) -> bool:
        if answer.role != "agent":
            # Votes on a pair are cast again with its outputs. Those name no version.
            return answer.skill_fingerprint is not None
        grading = self._graded_by.get(pair_of(answer), [])
        is_graded = answer.passed is not None or any(
            entry.key in (key_of(entry, answer.key), key_of(entry, answer.key, OVERALL))
            for entry in grading
            if entry.key in self._answers
        )
        return is_graded and not answer.overran
