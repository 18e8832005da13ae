"""Cases that ask which skills were used. That is computed, whatever the grader."""

from collections.abc import Sequence

from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.errors import Refusal, clip
from skillratchet.contracts.evaluation import ClientAgent, Evaluation
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.graders.actions import skills_sentence

_TURNS_TO_CHOOSE = 3


def is_routing(case: Case) -> bool:
    return bool(case.expected_skill or case.forbidden_skills) or case.should_trigger is not None


def stopping_early(evaluation: Evaluation, cases: Sequence[Case]) -> Evaluation:
    """Where all that counts is which skill Claude Code picks, it need not finish the task."""
    agent = evaluation.agent
    if not isinstance(agent, ClientAgent) or agent.kind != "claude" or agent.stop_after_turns:
        return evaluation
    if evaluation.grader or any(case.checks or not is_routing(case) for case in cases):
        return evaluation
    brief = agent.model_copy(update={"stop_after_turns": _TURNS_TO_CHOOSE})
    return evaluation.model_copy(update={"agent": brief})


def had_chosen(case: Case, skill: str, output: AgentOutput) -> bool:
    """Whether an agent that ran out of time had by then shown which skills it picks."""
    expected, _ = _demands(case, skill)
    is_at_work = output.skills_used is not None and bool(output.tool_calls)
    return bool(output.skills) if expected else is_at_work


def require_no_forbidden_skills(cases: Sequence[Case], skill: str) -> None:
    """For an agent that has never said which skills it used, and so would pass such a case.

    The near misses of `cases grow` stop no check, because the author did not ask for them.
    """
    own = (case for case in cases if not is_model_labelled(case.tags))
    if case := next((case for case in own if _demands(case, skill)[1]), None):
        raise Refusal(
            "agent_unavailable",
            f"Case {clip(case.id)} forbids a skill, and the agent never said which it used. Have "
            'it reply with {"output": ..., "skills_used": [...]}, where the list may be empty.',
        )


def calls_for(case: Case, skill: str) -> bool:
    """Whether an agent that does this case well would use that skill."""
    if case.should_trigger is not None:
        return case.should_trigger
    return case.expected_skill in (None, skill) and skill not in case.forbidden_skills


def is_collision(case: Case, skill: str, used: list[str]) -> bool:
    """Whether a forbidden skill was used, or others in the place of an expected one."""
    expected, forbidden = _demands(case, skill)
    return bool(forbidden.intersection(used) or (used and expected.difference(used)))


def misrouting(case: Case, skill: str, output: AgentOutput) -> str | None:
    """What was wrong with the skills that it used, if anything. `skill` is the one under test."""
    expected, forbidden = _demands(case, skill)
    used = output.skills
    if wrong := sorted(forbidden.intersection(used)):
        return f"It must not use {wrong[0]}. {skills_sentence(used)}"
    if lacking := sorted(expected.difference(used)):
        return f"It must use {lacking[0]}. {skills_sentence(used)}"
    return None


def _demands(case: Case, skill: str) -> tuple[set[str], set[str]]:
    expected, forbidden = set(filter(None, [case.expected_skill])), set(case.forbidden_skills)
    if case.should_trigger is not None:
        (expected if case.should_trigger else forbidden).add(skill)
    return expected, forbidden
