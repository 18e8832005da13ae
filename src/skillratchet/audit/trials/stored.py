"""The journal's calls, sorted into trials: each agent's answer, with the calls that graded it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from skillratchet.audit.call_log import GRADING_ROLES, key_of
from skillratchet.contracts.calls import FINAL_TEST
from skillratchet.contracts.events import Version
from skillratchet.evaluation.calls import OVERALL
from skillratchet.evaluation.length_control import LENGTH
from skillratchet.workspace.call_index import IndexedCall

ARMS = ("", "parent", "candidate", "first", "second")
"""The labels that runs give their arms. Of a pair, the earlier one is the judges' `a`."""
_MOST_CHECKS = 1000


@dataclass(frozen=True)
class StoredTrial:
    answer: IndexedCall
    arm: str
    grading: Sequence[IndexedCall]
    """The calls to graders and judges about its pair, on either arm, oldest first."""
    taken_back: IndexedCall | None
    """The entry that set this answer aside, if one did."""

    @property
    def pair(self) -> tuple[object, ...]:
        return _pair_of(self.answer)

    def graded_in(self, *slot: object) -> IndexedCall | None:
        """The latest grading call in this slot. It may have failed."""
        calls = [call for call in self.grading if call.key == key_of(call, *slot)]
        if not calls:
            return None
        call, taken_back = _latest(calls)
        return None if taken_back and not self.taken_back else call

    def verdict(self) -> IndexedCall | None:
        """The call that holds its whole grade, or else one that failed to give it."""
        answer = self.answer
        if answer.failed or answer.passed is not None:
            return answer
        for slot in ((LENGTH,), (OVERALL,), ()):
            if whole := self.graded_in(answer.key, *slot):
                return whole
        if not any(call.failed for call in self.grading):
            return None
        parts = (self.graded_in(answer.key, position) for position in range(_MOST_CHECKS))
        return next((part for part in parts if part and part.failed), None)


def stored_trials(
    calls: Iterable[IndexedCall], versions: Iterable[Version]
) -> Iterator[StoredTrial]:
    """In the order in which they were first tried, without the final test's and any probes."""
    answers, grading = defaultdict[str, list[IndexedCall]](list), defaultdict(list)
    for call in calls:
        if call.case_id is None or call.purpose == FINAL_TEST or call.purpose.endswith("probe"):
            continue
        if call.role == "agent":
            answers[call.key].append(call)
        elif call.role in GRADING_ROLES:
            grading[_pair_of(call)].append(call)
    manifests = defaultdict[str | None, set[str]](set)
    for version in versions:
        manifests[version.fingerprint].add(version.manifest)
    for history in answers.values():
        answer, taken_back = _latest(history)
        arm = _arm_of(answer, manifests[answer.skill_fingerprint])
        yield StoredTrial(answer, arm, grading[_pair_of(answer)], taken_back)


def _pair_of(call: IndexedCall) -> tuple[object, ...]:
    return call.purpose, call.case_id, call.trial


def _latest(history: Sequence[IndexedCall]) -> tuple[IndexedCall, IndexedCall | None]:
    """A call's last result, and the entry that took it back. A failure that was retried is gone."""
    last = history[-1]
    if last.failed and not last.attempt and len(history) > 1 and not history[-2].failed:
        return history[-2], last
    return last, None


def _arm_of(answer: IndexedCall, manifests: set[str]) -> str:
    """The journal holds an arm's label only inside the call's key."""
    keys = ((arm, key_of(answer, manifest, arm)) for arm in ARMS for manifest in manifests)
    return next((arm for arm, key in keys if key == answer.key), "")
