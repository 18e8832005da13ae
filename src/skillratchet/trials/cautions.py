"""What a command warns of about its calls, so that none of it goes into a score unnoticed."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.trials.arms import Remarks, TrialPair
from skillratchet.trials.length_control import length_notices

_MESSAGES = {
    "trials_timed_out": (
        "The agent ran out of time or turns in {trials}. Each counts as a failure. If that is not "
        "the skill's fault, {allow_time}."
    ),
    "replies_truncated": (
        "A limit on length cut off the reply in {trials}, graded as far as it went. Raise "
        "the limit."
    ),
    "requests_refused": (
        "The provider refused the request in {trials}, by a filter or as too long. Each counts as "
        "a failure."
    ),
    "trials_crashed": (
        "The agent crashed in {trials}, while other calls were answered. Each counts as a failure, "
        "and none was tried again."
    ),
    "trials_given_up": (
        "The provider or a grader kept failing on {trials}, while other calls were answered. Each "
        "counts as a failure, and the journal has the error."
    ),
    "tools_denied": (
        "The agent was denied a tool ({tools}) in {trials}, graded all the same. If the task needs "
        "that tool, allow it in the agent's `args`, or {confine}."
    ),
}
_KEYS = {"allow_time": "see `timeout_s` and `on_timeout`", "confine": "set `sandbox: bubblewrap`"}
_FLAGS = {"allow_time": "raise --timeout", "confine": "give --sandbox"}


@dataclass
class Cautions:
    """It names no case, since some are sealed."""

    has_objective: bool = True
    """Whether advice names the keys of an objective, or else the flags of `check`."""
    _trials: dict[tuple[str, str, int, int], Remarks] = field(default_factory=dict)
    _retries: dict[tuple[str, str, int], int] = field(default_factory=dict)
    _controls: dict[tuple[str, str, int], bool] = field(default_factory=dict)
    """Whether each pass of a much longer reply survived the control for length."""
    _given: list[Notice] = field(default_factory=list)

    def add(self, notice: Notice) -> None:
        if notice not in self._given:
            self._given.append(notice)

    def note(self, purpose: str, pairs: Iterable[TrialPair]) -> None:
        """A trial that is looked at again counts once."""
        for pair in pairs:
            if pair.retries:
                self._retries[purpose, pair.case.id, pair.number] = pair.retries
            if pair.survived_length is not None:
                self._controls[purpose, pair.case.id, pair.number] = pair.survived_length
            for side, remarks in enumerate(pair.remarks):
                if any(_codes(remarks)):
                    self._trials[purpose, pair.case.id, pair.number, side] = remarks

    def notices(self) -> list[Notice]:
        found = Counter(code for remarks in self._trials.values() for code in _codes(remarks))
        tools = join_truncated(sorted({t for r in self._trials.values() for t in r.denied}))
        notices = [*self._given, *length_notices(self._controls.values())]
        words = {"tools": tools, **(_KEYS if self.has_objective else _FLAGS)}
        notices += [
            Notice(code=code, message=text.format(trials=count(found[code], "trial"), **words))
            for code, text in _MESSAGES.items()
            if found[code]
        ]
        if retries := sum(self._retries.values()):
            message = (
                f"{count(retries, 'call')} had to be retried, after an outage or another fault "
                "outside the trial. The failed attempts are charged, but not scored."
            )
            notices.append(Notice(code="calls_retried", message=message))
        return notices


def _codes(remarks: Remarks) -> Iterator[str]:
    facts = (
        *(remarks.timed_out, remarks.truncated, remarks.refused),
        *(remarks.crashed, remarks.given_up, remarks.denied),
    )
    return (code for code, fact in zip(_MESSAGES, facts, strict=True) if fact)
