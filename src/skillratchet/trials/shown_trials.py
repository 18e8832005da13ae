"""From an agent's output and its grade to what a person is shown. Secrets are left out."""

from collections.abc import Iterable

from skillratchet.agents.interface import AgentOutput
from skillratchet.contracts.calls import Criterion, KeptCase, Reply
from skillratchet.contracts.shown import ShownCase, ShownTrial
from skillratchet.trials.graders.actions import skills_sentence
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.stored_output import reply_of

CHOICE_OF_SKILL = "the choice of skill"
_NOT_GRADED = "It has not been graded yet."
_CUT_OFF = "A limit on tokens or size cut the reply off. It was graded as it is."
_ROUTING_FAULTS = ("It must use ", "It must not use ")


def shown_trial(
    output: AgentOutput,
    grade: Grade | None,
    *,
    trial: int = 1,
    run: str = "",
    arm: str | None = None,
    grader: str = "the grader",
) -> ShownTrial:
    """A grade with no criteria becomes one criterion, whose text is `grader`."""
    return trial_in(reply_of(output, grade), trial=trial, run=run, arm=arm, grader=grader)


def trial_in(reply: Reply, *, trial: int, run: str, arm: str | None, grader: str) -> ShownTrial:
    """As `shown_trial`, for what the journal keeps."""
    tools, criteria = reply.tool_calls, _criteria(reply, grader)
    listed, is_count = isinstance(tools, list), isinstance(tools, int | float)
    calls = tools if listed else [] if is_count or not tools else [tools]
    return ShownTrial(
        trial=trial,
        run=run,
        arm=arm,
        passed=reply.passed,
        score=reply.score,
        output=reply.output,
        criteria=criteria,
        feedback=reply.feedback or "",
        files=reply.files or [],
        tool_calls=calls,
        tool_call_count=(
            int(tools) if is_count else (reply.tool_call_count or len(calls)) if listed else None
        ),
        denials=reply.denials or [],
        skills_used=_skills(reply),
        error=reply.error or (_NOT_GRADED if reply.passed is None else None),
        timed_out=reply.overran,
        log=reply.log,
        notes=[_CUT_OFF] * bool(reply.truncated),
        tokens=reply.tokens,
        cost=reply.cost,
        duration_ms=reply.duration_ms,
    )


def shown_case(case: KeptCase, trials: Iterable[ShownTrial]) -> ShownCase:
    """`keeping.kept_case` makes a `KeptCase` of a `Case`."""
    return ShownCase(
        id=case.id,
        split=case.split,
        input=case.input,
        expected=case.expected,
        rubric=case.rubric,
        trials=list(trials),
    )


def _skills(reply: Reply) -> list[str] | None:
    if reply.selected_skill and not reply.skills_used:
        return [reply.selected_skill]
    return reply.skills_used


def _criteria(reply: Reply, grader: str) -> list[Criterion]:
    if reply.criteria or reply.passed is None:
        return reply.criteria or []
    said = reply.feedback or ""
    if reply.overran and not reply.passed:
        grader = "finishing in time"
    elif reply.refused:
        grader = "an answer from the provider"
    elif said.startswith(_ROUTING_FAULTS):
        grader = CHOICE_OF_SKILL
    elif grader == CHOICE_OF_SKILL:
        said = said or skills_sentence(_skills(reply) or [])
    reason = said or f"The work {'matches' if reply.passed else 'does not match'}."
    return [Criterion(text=grader, met=reply.passed, reason=reason)]
