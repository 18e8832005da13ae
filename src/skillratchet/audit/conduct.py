"""Calls that the tool would never have made or kept, given the ledger and the calls before them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from skillratchet.audit.call_log import GRADING_ROLES, key_of
from skillratchet.contracts.calls import FINAL_TEST
from skillratchet.contracts.evaluation import OtherGrader
from skillratchet.contracts.events import AblationBegun
from skillratchet.contracts.pool import Plan
from skillratchet.evaluation.calls import OVERALL, fingerprint_of
from skillratchet.evaluation.graders import GRADERS
from skillratchet.evaluation.signal import NO_SIGNAL
from skillratchet.workspace.call_index import IndexedCall
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State

TRANSFER = "transfer"
_FOR_A_CANDIDATE = re.compile(r"(c[0-9]{4,}) .+")
_FOR_MIXES = re.compile(r"((?:pool|draft|ablation) [0-9]+)(?: probe)?")
_FOR_THE_TEST = (FINAL_TEST, "probe")
"""A probe runs the baseline again on a test case that broke the agent."""
_MEASURING_ROLES = ("agent", *GRADING_ROLES)


class Conduct:
    """Is given the calls in order, each with the state at the charge that covers it."""

    def __init__(self, workspace: Workspace, harness_fingerprint: str) -> None:
        self._workspace, state = workspace, workspace.state
        evaluation = state.objective.evaluation
        self._train = {case.id for case in workspace.registry.train}
        self._harness = harness_fingerprint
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
        self._is_told_of_loads = False
        self._models: dict[str, str] = {}
        self._is_test_case: dict[str | None, bool] = {}
        self._closed: set[str] = set()
        """Candidates that were decided or withdrawn before the last charge."""

    def faults(self, state: State, calls: list[IndexedCall]) -> Iterator[tuple[IndexedCall, str]]:
        """Each fault's call, and the end of a sentence about that call."""
        versions = {None, *(version.fingerprint for version in state.versions())}
        open_names = {
            name
            for candidate_id, candidate in state.candidates.items()
            if candidate_id not in self._closed
            for name in (candidate_id, candidate.staged.measured_as)
        }
        for call in calls:
            if call.role not in _MEASURING_ROLES:
                continue
            found = [
                *self._unaccounted(state, call, versions, open_names),
                *self._unlike_the_frozen(call),
                *self._second_chances(call),
            ]
            yield from ((call, fault) for fault in found)
        self._closed = {name for name, c in state.candidates.items() if not c.undecided}

    def _unaccounted(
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

    def _unlike_the_frozen(self, call: IndexedCall) -> Iterator[str]:
        allowed = self._frozen.get(call.role)
        # A transfer run names its own agent, and its graders' fingerprints cover that one's code.
        is_frozen = allowed is not None and call.purpose != TRANSFER
        if is_frozen and call.attempt and call.agent_fingerprint not in (allowed or ()):
            yield f"went to another {call.role} than the objective's"
        if call.harness_fingerprint != self._harness:
            yield "was made with other settings, cases or scripts than `init` froze"
        if call.role == "grader":
            return
        if call.attempt and not call.metered:
            yield "is left out of the count of calls"
        if (
            call.model
            and not call.failed
            and self._models.setdefault(call.agent_fingerprint, call.model) != call.model
        ):
            yield f"was answered by another model than the same {call.role}'s earlier calls"

    def _second_chances(self, call: IndexedCall) -> Iterator[str]:
        """An answer stands. It is taken back only if it hung, had no grade, or told nothing."""
        earlier = self._answers.pop(call.key, None)
        is_excused = earlier is not None and call.failed and self._told_nothing(call)
        self._is_told_of_loads |= call.loaded_skill is not None
        for answer, step in ((earlier, -1), (call, 1)):
            if answer and not answer.failed:
                self._passes[call.purpose] += step * answer.passes_a_trial
                self._loads[call.purpose] += step * bool(answer.loaded_skill)
        if not call.failed:
            self._answers[call.key] = call
        if call.passed is False and not call.attempt and call.skill_fingerprint is None:
            self._overruled[call.purpose].add(call.key)
        if not call.failed and call.role in GRADING_ROLES:
            self._graded_by.setdefault(_pair_of(call), []).append(call)
        # A trial's overall grade takes no call. It is held against the calls for its checks.
        if call.attempt == 0 and call.passed and call.role != "grader":
            yield "is a pass for which no call was made"
        if earlier is None:
            return
        if call.attempt or (not call.failed and call.role == "agent"):
            yield "repeats a call that had its answer"
        elif call.failed and not is_excused and self._is_final(earlier):
            yield "takes back a result that had its grade"

    def _told_nothing(self, call: IndexedCall) -> bool:
        """Whether it goes with a whole run in which nothing passed, or the skill never loaded."""
        is_unloaded = self._is_told_of_loads and not self._loads[call.purpose]
        has_passes = self._passes[call.purpose] > len(self._overruled[call.purpose])
        return (is_unloaded or not has_passes) and call.reply.error == NO_SIGNAL

    def _is_final(self, answer: IndexedCall) -> bool:
        if answer.role != "agent":
            # Votes on a pair are cast again with its outputs. Those name no version.
            return answer.skill_fingerprint is not None
        grading = self._graded_by.get(_pair_of(answer), [])
        is_graded = answer.passed is not None or any(
            entry.key in (key_of(entry, answer.key), key_of(entry, answer.key, OVERALL))
            for entry in grading
            if entry.key in self._answers
        )
        return is_graded and not answer.overran


def _pair_of(call: IndexedCall) -> tuple[object, ...]:
    return call.purpose, call.case_id, call.trial
