"""What is kept of a call and shown of a trial: nothing secret, and nothing past the limits."""

from collections.abc import Iterable
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.transcript import Transcript
from skillratchet.base import limits
from skillratchet.base.canonical import storable, well_formed
from skillratchet.base.json_text import text_of
from skillratchet.base.shortening import fitted, mark, shortened
from skillratchet.contracts.calls import ChangedFile, Criterion, KeptCase, Reply
from skillratchet.contracts.cases import Case
from skillratchet.contracts.nights import ShownCase, ShownTrial
from skillratchet.skill.redaction import scrubbed
from skillratchet.trials.graders.actions import is_misrouting, skills_sentence
from skillratchet.trials.graders.grader import Grade
from skillratchet.workspace.legacy_journal import looks_altered

_UNCHANGED = (
    "retry",
    "retry_after_s",
    "tokens",
    "cost",
    "duration_ms",
    "loaded_skill",
    "values",
    "crashed",
    "rejected_key",
    "user_calls",
)
_NAMES = ("model", "selected_skill")
_FLAGS = ("truncated", "outage", "unknown_model")
_SEEN_BY_GRADERS = (
    "tool_calls",
    "observations",
    "trajectory",
    "earlier_turns",
    "skills_used",
    "selected_skill",
    "files",
)
_CUT_TOOL_CALL = "[cut]"

CHOICE_OF_SKILL = "the choice of skill"
_NOT_GRADED = "It has not been graded yet."
_CUT_OFF = "A limit on tokens or size cut the reply off. It was graded as it is."


def kept_text(text: str) -> str:
    return shortened(text, limits.KEPT_CHARACTERS, _clean)


def kept_name(name: str | None) -> str | None:
    return name and shortened(name, limits.KEPT_NAME_CHARACTERS)


def reply_of(output: AgentOutput, grade: Grade | None) -> Reply:
    """The stored form. Its `altered` says whether a grader would have seen something else."""
    details = {
        name: fitted(getattr(output, name), room, _clean)
        for name, room in limits.KEPT_BYTES.items()
    }
    tools, kept_tools = output.tool_calls, details["tool_calls"]
    is_cut = isinstance(tools, list) and len(tools) != len(kept_tools)
    reply = Reply(
        output=kept_text(output.text),
        overran=output.timed_out,
        tool_call_count=len(tools) if is_cut else None,
        files=output.files and _kept_files(output.files),
        **details,
        **(_kept_grade(grade) if grade else {}),
        **{name: kept_name(getattr(output, name)) for name in _NAMES},
        **{name: getattr(output, name) or None for name in _FLAGS},
        **{name: getattr(output, name) for name in _UNCHANGED},
    )
    altered = reply.output != output.text or any(
        getattr(reply, name) != getattr(output, name) for name in _SEEN_BY_GRADERS
    )
    if altered or looks_altered(reply):
        return reply.model_copy(update={"altered": altered})
    return reply


def output_in(reply: Reply) -> AgentOutput:
    same = (*_UNCHANGED, *_NAMES, *limits.KEPT_BYTES, "files")
    return AgentOutput(
        text=reply.output,
        timed_out=reply.overran,
        **{name: bool(getattr(reply, name)) for name in _FLAGS},
        **{name: getattr(reply, name) for name in same} | {"tool_calls": _tool_calls_in(reply)},
    )


def grade_in(reply: Reply) -> Grade | None:
    if reply.passed is None:
        return None
    return Grade(
        passed=reply.passed,
        score=reply.score,
        feedback=reply.feedback or "",
        criteria=reply.criteria or [],
        undecided=bool(reply.undecided),
    )


def kept_case(case: Case) -> KeptCase:
    given = storable({"input": case.given, "expected": case.wanted, "rubric": case.rubric})
    kept = {
        name: fitted(given[name], room, _clean) for name, room in limits.KEPT_CASE_BYTES.items()
    }
    return KeptCase(
        id=case.id,
        split=case.split or "validation",
        whole=kept == given,
        rendered=text_of(given["input"]) != case.input,
        **kept,
    )


def _clean(text: str) -> str:
    return scrubbed(well_formed(text))


def _tool_calls_in(reply: Reply) -> Any:
    """A list that was cut gets its true length back, because that is a trial's `tool_calls`."""
    tools = reply.tool_calls
    if reply.tool_call_count is None:
        return tools
    after_mark, missing = len(tools) // 2 + 1, reply.tool_call_count - len(tools)
    return [*tools[:after_mark], *[_CUT_TOOL_CALL] * missing, *tools[after_mark:]]


def _kept_files(files: list[ChangedFile]) -> list[ChangedFile]:
    kept, room = [], limits.KEPT_CHARACTERS_OF_FILES
    for file in files[: limits.KEPT_FILES]:
        path = shortened(file.path, limits.KEPT_NAME_CHARACTERS, _clean)
        text = file.text and kept_text(file.text)
        if text and len(text) > room:
            text = None
        room -= len(text or "")
        whole = file.whole and (path, text) == (file.path, file.text)
        kept.append(file.model_copy(update={"path": path, "text": text, "whole": whole}))
    return kept


def _kept_grade(grade: Grade) -> dict[str, Any]:
    return {
        "passed": grade.passed,
        "score": grade.score,
        "feedback": fitted(grade.feedback, limits.KEPT_FEEDBACK_BYTES, _clean) or None,
        "criteria": _kept_criteria(grade.criteria) or None,
        "undecided": grade.undecided or None,
    }


def _kept_criteria(criteria: list[Criterion]) -> list[Criterion]:
    """Any that are cut become one criterion, which is met if they all were."""
    kept = fitted([each.to_json() for each in criteria], limits.KEPT_CRITERIA_BYTES, _clean)
    half = len(kept) // 2
    cut = criteria[half : len(criteria) - half]
    rest = Criterion(text=mark(len(cut), "criteria"), met=all(each.met for each in cut))
    return [Criterion(**each) if isinstance(each, dict) else rest for each in kept]


# Trials as a person is shown them, made from outputs and grades. Secrets are left out.


def shown_trial(output: AgentOutput, grade: Grade | None, *, trial: int, grader: str) -> ShownTrial:
    """A grade with no criteria becomes one criterion, whose text is `grader`."""
    return trial_in(reply_of(output, grade), trial=trial, run="", arm=None, grader=grader)


def trial_in(reply: Reply, *, trial: int, run: str, arm: str | None, grader: str) -> ShownTrial:
    """As `shown_trial`, for what the journal keeps."""
    transcript = Transcript.parse(reply.tool_calls)
    count = reply.tool_call_count or transcript.call_count
    skills = reply.skills_used
    if reply.selected_skill and not skills:
        skills = [reply.selected_skill]
    return ShownTrial(
        trial=trial,
        run=run,
        arm=arm,
        passed=reply.passed,
        score=reply.score,
        output=reply.output,
        earlier_turns=reply.earlier_turns,
        criteria=_criteria(reply, grader, skills or []),
        feedback=reply.feedback or "",
        files=reply.files or [],
        tool_calls=transcript.reported_calls,
        tool_call_count=None if count is None else int(count),
        denials=reply.denials or [],
        skills_used=skills,
        error=reply.error or (_NOT_GRADED if reply.passed is None else None),
        timed_out=reply.overran,
        log=reply.log,
        notes=[_CUT_OFF] if reply.truncated else [],
        tokens=reply.tokens,
        cost=reply.cost,
        duration_ms=reply.duration_ms,
    )


def shown_case(case: KeptCase, trials: Iterable[ShownTrial]) -> ShownCase:
    return ShownCase(**case.model_dump(exclude={"whole", "rendered"}), trials=list(trials))


def _criteria(reply: Reply, grader: str, skills: list[str]) -> list[Criterion]:
    if reply.criteria or reply.passed is None:
        return reply.criteria or []
    said = reply.feedback or ""
    if reply.overran and not reply.passed:
        grader = "finishing in time"
    elif reply.refused:
        grader = "an answer from the provider"
    elif is_misrouting(said):
        grader = CHOICE_OF_SKILL
    elif grader == CHOICE_OF_SKILL:
        said = said or skills_sentence(skills)
    reason = said or f"The work {'matches' if reply.passed else 'does not match'}."
    return [Criterion(text=grader, met=reply.passed, reason=reason)]
