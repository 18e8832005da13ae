"""Triage of a trial's error: an outage, or a crash that counts against the trial."""

import re

from skillratchet.evaluation.agents.interface import AgentOutput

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
"""It comes with the status 429, but waiting does not help."""
_BUG = re.compile(
    r"(?:[\w.]+\.)?(?:(?:Assertion|Attribute|Index|Key|Name|Syntax|Type|Value)Error"
    r"|\w*(?:Decod|Format|ModelBehavior|Output|Pars|Schema|Valid)\w*(?=:))\b(?!: fetch failed)"
)
"""Such an exception may quote the model's reply, which can speak of anything."""
_CAUSED = "The above exception was the direct cause of the following exception:"
_PYTHON_FRAMES = re.compile(r'.*^  File "[^\n]*\n(?: [^\n]*\n)*', re.DOTALL | re.MULTILINE)
_NODE_NOISE = re.compile(r"^(?:\s+at .*|Node\.js v.*|\})$", re.MULTILINE)
_LAST_MESSAGE = re.compile(r"^\S.*(?:\n(?:\s.*)?)*\Z", re.MULTILINE)
_READ_CHARACTERS = 10_000


def triaged(output: AgentOutput, on_timeout: str = "fail") -> AgentOutput:
    """A trial's output with `crashed` decided. An error of no known cause is a crash."""
    if output.error is None:
        return output.model_copy(update={"crashed": None})
    is_excused = output.timed_out and on_timeout == "infrastructure"
    if output.outage or output.broken_setup or is_excused:
        return output.model_copy(update={"crashed": False})
    if output.crashed is not None or not output.retry:
        return output
    is_outage = _names_an_outage([output.error, *_last_errors(output.log)])
    return output.model_copy(update={"outage": is_outage, "crashed": not is_outage})


def _names_an_outage(errors: list[str]) -> bool:
    if any(_BUG.match(error) or _NO_CREDIT in error for error in errors):
        return False
    return any(map(_OUTAGE.search, errors))


def _last_errors(log: str) -> list[str]:
    """What a program died of, with its direct causes. What it logged and survived is left out."""
    errors = []
    for part in log[-_READ_CHARACTERS:].split(_CAUSED):
        if frames := _PYTHON_FRAMES.match(part):
            errors.append(part[frames.end() :])
        elif message := _LAST_MESSAGE.search(_NODE_NOISE.sub("", part).rstrip()):
            errors.append(message[0])
    return errors
