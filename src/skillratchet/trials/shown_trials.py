"""Trials as a person is shown them, made from outputs and grades. Secrets are left out."""

from collections.abc import Iterable

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.transcript import Transcript
from skillratchet.contracts.calls import Criterion, KeptCase, Reply
from skillratchet.contracts.shown import ShownCase, ShownTrial
from skillratchet.trials.graders.actions import is_misrouting, skills_sentence
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.stored_output import reply_of

CHOICE_OF_SKILL = "the choice of skill"
_NOT_GRADED = "It has not been graded yet."
_CUT_OFF = "A limit on tokens or size cut the reply off. It was graded as it is."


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
    transcript = Transcript.parse(reply.tool_calls)
    count = reply.tool_call_count or transcript.call_count
    return ShownTrial(
        trial=trial,
        run=run,
        arm=arm,
        passed=reply.passed,
        score=reply.score,
        output=reply.output,
        criteria=_criteria(reply, grader),
        feedback=reply.feedback or "",
        files=reply.files or [],
        tool_calls=transcript.reported_calls,
        tool_call_count=None if count is None else int(count),
        denials=reply.denials or [],
        skills_used=_skills(reply),
        error=reply.error or (_NOT_GRADED if reply.passed is None else None),
        timed_out=reply.overran,
        log=reply.log,
        notes=[_CUT_OFF] if reply.truncated else [],
        tokens=reply.tokens,
        cost=reply.cost,
        duration_ms=reply.duration_ms,
    )


def shown_case(case: KeptCase, trials: Iterable[ShownTrial]) -> ShownCase:
    """`stored_output.kept_case` makes a `KeptCase` of a `Case`."""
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
    elif is_misrouting(said):
        grader = CHOICE_OF_SKILL
    elif grader == CHOICE_OF_SKILL:
        said = said or skills_sentence(_skills(reply) or [])
    reason = said or f"The work {'matches' if reply.passed else 'does not match'}."
    return [Criterion(text=grader, met=reply.passed, reason=reason)]
