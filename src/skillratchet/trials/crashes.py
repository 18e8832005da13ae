"""Crashed trials: told from outages, and held until the agent is seen to work.

No crash is tried again. It fails its trial once the same set-up answers a call that started after
it. The calls that are needed anyway usually show that. Otherwise a spare call repeats one that was
answered before. If nothing is answered, the agent is broken, and the crashes are no evidence.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from skillratchet.agents.interface import AgentOutput
from skillratchet.trials.call import Call

_STATUS = (
    r"(?:\bHTTP(?:/[\d.]+)?|\bHTTPError|\bstatus|\bcode|\bAPI ?Error|returned error|Server error)"
)
_BEFORE_A_CODE = rf"{_STATUS}(?:[ _]?(?:error|code))?[\s:='\"(]+"
_OUTAGE = re.compile(
    rf"{_BEFORE_A_CODE}(?:408|429|50[0234]|52\d)\b|\b50[0234] (?:Internal )?Server Error"
    r"|too many requests|service (?:temporarily )?unavailable|bad gateway|gateway time-?out"
    r"|internal ?server ?error|(?:ServiceUnavailable|RateLimit|Throttling)(?:Error|Exception)"
    r"|rate[ _-]?limit(?:ed|[ _](?:exceeded|reached|error|hit))|resource_?exhausted"
    r"|overloaded_?error|(?:^|: )overloaded\b"
    r"|(?:model|server|service|engine|API)s? (?:is |are )?(?:currently )?overloaded"
    r"|usage[ _]limit|\b504 Deadline Exceeded|cannot connect to host"
    r"|Connect(?:ion)?(?:Reset|Refused|Aborted)?Error|ConnectTimeout|Remote(?:Disconnected|Protocol)"
    r"|connection (?:error|reset|refused|aborted|lost|closed)|server disconnected|socket hang up"
    r"|IncompleteRead|ChunkedEncodingError|temporary failure in name resolution"
    r"|network is unreachable|\bE(?:CONNRESET|CONNREFUSED|AI_AGAIN)\b",
    re.IGNORECASE,
)
_NO_CREDIT = "insufficient_quota"
"""An error that comes with the status 429, but which waiting does not mend."""
_BUG = re.compile(
    r"(?:[\w.]+\.)?(?:(?:Assertion|Attribute|Index|Key|Name|Syntax|Type|Value)Error"
    r"|\w*(?:Decod|Format|ModelBehavior|Output|Pars|Schema|Valid)\w*(?=:))\b(?!: fetch failed)"
)
"""An exception that is no outage, though it may quote a reply that speaks of one."""
_CAUSED = "The above exception was the direct cause of the following exception:"
_PYTHON_FRAMES = re.compile(r'.*^  File "[^\n]*\n(?: [^\n]*\n)*', re.DOTALL | re.MULTILINE)
_NODE_NOISE = re.compile(r"^(?:\s+at .*|Node\.js v.*|\})$", re.MULTILINE)
_LAST_MESSAGE = re.compile(r"^\S.*(?:\n(?:\s.*)?)*\Z", re.MULTILINE)
_READ_CHARACTERS = 10_000

T = TypeVar("T")
SPARE_CALLS = 4
"""So many that an agent which crashes at random is hardly ever taken for a broken one."""
_CALLS_TO_TELL, _CASES_TO_TELL = 12, 4


def triaged(output: AgentOutput, on_timeout: str = "fail") -> AgentOutput:
    """A trial's output with `crashed` decided. An error of no known cause is a crash."""
    if output.error is None:
        return output.model_copy(update={"crashed": None})
    is_excused = output.timed_out and on_timeout == "infrastructure"
    if output.outage or output.broken_setup or is_excused:
        return output.model_copy(update={"crashed": False})
    if output.crashed is not None or not output.retry:
        return output
    errors = [output.error, *_last_errors(output.log)]
    is_lasting = any(_BUG.match(error) or _NO_CREDIT in error for error in errors)
    is_outage = not is_lasting and any(map(_OUTAGE.search, errors))
    return output.model_copy(update={"outage": is_outage, "crashed": not is_outage})


class AgentSetup(NamedTuple):
    """What calls must share in order to vouch for one another."""

    agent_fingerprint: str
    skill_name: str
    has_skill: bool
    """An agent may work only when it has a skill."""

    @staticmethod
    def of(call: Call) -> "AgentSetup":
        if (target := call.job.target) is None:
            return AgentSetup(call.key.agent_fingerprint, "", False)
        return AgentSetup(call.key.agent_fingerprint, target.name, not target.is_empty)


class Witnesses:
    """The latest trial that was answered with each of a set-up's latest versions of the skill."""

    def __init__(self) -> None:
        self._calls: dict[AgentSetup, dict[str | None, Call]] = defaultdict(dict)

    def note(self, call: Call) -> None:
        calls, version = self._calls[AgentSetup.of(call)], call.key.skill_fingerprint
        calls.pop(version, None)
        calls[version] = call.without_review()
        if len(calls) > SPARE_CALLS:
            del calls[next(iter(calls))]

    def of(self, crashed: Call) -> list[Call]:
        """The calls that could vouch for the agent. The version that crashed comes last."""
        version = crashed.key.skill_fingerprint
        latest = reversed(self._calls[AgentSetup.of(crashed)].values())
        return sorted(latest, key=lambda call: call.key.skill_fingerprint == version)


@dataclass
class HeldCrashes(Generic[T]):
    """The crashes of one set-up, each with the number of calls that had started by then."""

    crashes: list[tuple[int, T]] = field(default_factory=list)
    spare_calls: int = 0
    is_broken: bool = False
    _unanswered: list[str | None] = field(default_factory=list)
    """The case of each call that got no answer since the last that did."""

    @property
    def is_overdue(self) -> bool:
        """Whether no more of the needed calls should be spent on finding out."""
        cases = self._unanswered
        is_long = len(cases) >= _CALLS_TO_TELL and len(set(cases)) >= _CASES_TO_TELL
        return bool(self.crashes) and (is_long or self.is_broken)

    @property
    def is_doubtful(self) -> bool:
        """Whether the agent looks broken, though that is not yet shown."""
        return self.is_overdue or self.spare_calls > 1

    def note_no_answer(self, case_id: str | None) -> None:
        self._unanswered.append(case_id)

    def release_before(self, started: int) -> list[T]:
        """The crashes that came before the start of a call which was answered."""
        released = [crash for moment, crash in self.crashes if moment < started]
        self.crashes = [(moment, crash) for moment, crash in self.crashes if moment >= started]
        if released or not self.crashes:
            self._unanswered, self.spare_calls = [], 0
        return released

    def release_all(self) -> list[T]:
        released, self.crashes = [crash for _, crash in self.crashes], []
        return released


def _last_errors(log: str) -> list[str]:
    """What a program died of, with its direct causes. What it logged and survived is left out."""
    errors = []
    for part in log[-_READ_CHARACTERS:].split(_CAUSED):
        if frames := _PYTHON_FRAMES.match(part):
            errors.append(part[frames.end() :])
        elif message := _LAST_MESSAGE.search(_NODE_NOISE.sub("", part).rstrip()):
            errors.append(message[0])
    return errors
