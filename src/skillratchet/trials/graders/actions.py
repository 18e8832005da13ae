"""Graders of what the agent did: the tools and the skills that it used.

Whether a case's demands on the choice of skill were met is computed here too, whatever the grader.
"""

import json
from collections.abc import Sequence
from copy import copy

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.mcp.servers import without_plugin
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.contracts.cases import Case, is_model_labelled, skills_in_tags
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import (
    ClientAgent,
    Evaluation,
    SkillUsedGrader,
    ToolUsedGrader,
)
from skillratchet.trials.graders.grader import Grade, Grader, Work

_TURNS_TO_CHOOSE = 3
_MUST_USE, _MUST_NOT_USE = "It must use ", "It must not use "


class ActionGrader(Grader):
    reads_files = reads_rubric = False
    needs_tools = True
    is_negated = False
    """Then an agent that does not report what it used has not shown that it kept away."""


class ToolUsed(ActionGrader):
    settings: ToolUsedGrader

    def grade(self, work: Work) -> Grade:
        name, wanted, transcript = self.settings.name, self.settings.input, work.output.transcript
        if self.is_negated and not transcript.lists_calls:
            raise ValueError(unreported(f"the tool {name}", "tool_calls"))
        if transcript.used_tools and not transcript.lists_calls:
            feedback = "The agent's `tool_calls` is not a list, so it names no tool."
            return Grade(passed=False, feedback=feedback, undecided=True)
        own = [
            call.reported
            for call in transcript.calls
            if without_plugin(call.name) == without_plugin(name)
        ]
        if not own:
            names = dict.fromkeys(call.name for call in transcript.calls)
            used = join_truncated(names, 10) or "no tool"
            return Grade(passed=False, feedback=f"It did not call {name}. It called {used}.")
        if wanted is None:
            return Grade(passed=True, feedback=f"It called {name}.")
        quoted = json.dumps(wanted, ensure_ascii=False)[1:-1]
        found = any(quoted in json.dumps(call, ensure_ascii=False) for call in own)
        feedback = f"It called {name}{'' if found else ', but never'} with {wanted!r}."
        return Grade(passed=found, feedback=feedback)


class SkillUsed(ActionGrader):
    settings: SkillUsedGrader

    def grade(self, work: Work) -> Grade:
        output, used = work.output, work.output.skills
        is_unreported = output.skills_used is None and not used and output.loaded_skill is None
        if self.is_negated and is_unreported:
            raise ValueError(unreported(f"the skill {self.settings.name}", "skills_used"))
        return Grade(passed=self.settings.name in used, feedback=skills_sentence(used))


def forbidding(grader: Grader) -> Grader:
    """The grader for a check with `negate`."""
    if isinstance(grader, ActionGrader):
        grader = copy(grader)
        grader.is_negated = True
    return grader


def unreported(what: str, key: str) -> str:
    return (
        f"a check forbids {what}, and the agent did not say what it used. Have it reply with "
        f'{{"output": ..., "{key}": [...]}}, where the list may be empty'
    )


def skills_sentence(used: list[str]) -> str:
    return f"It used {join_truncated(used, 10) or 'no skill'}."


def is_routing(case: Case) -> bool:
    """Whether the case asks which skills were used."""
    return bool(case.expected_skill or case.forbidden_skills) or case.should_trigger is not None


def stopping_early(evaluation: Evaluation, cases: Sequence[Case]) -> Evaluation:
    """Where all that counts is which skill a client picks, it need not finish the task."""
    agent = evaluation.agent
    if not isinstance(agent, ClientAgent) or agent.stop_after_turns:
        return evaluation
    if not clients()[agent.kind].can_stop_after_turns:
        return evaluation
    if evaluation.grader or any(case.checks or not is_routing(case) for case in cases):
        return evaluation
    if any(case.is_conversation for case in cases):
        return evaluation
    brief = agent.model_copy(update={"stop_after_turns": _TURNS_TO_CHOOSE})
    return evaluation.model_copy(update={"agent": brief})


def had_chosen(case: Case, skill: str, output: AgentOutput) -> bool:
    """Whether an agent that ran out of time had by then shown which skills it picks."""
    expected, _ = _demands(case, skill)
    is_at_work = output.skills_used is not None and output.transcript.used_tools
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


def wanted_skill(case: Case, skill: str) -> str | None:
    """The skill that a user would name with this request, if the agent were never offered it.

    None for a case that asks whether the agent picks a skill by itself.
    """
    if case.should_trigger is not None:
        return None
    tagged = next(iter(skills_in_tags(case.tags)), None)
    return case.expected_skill or tagged or (skill if calls_for(case, skill) else None)


def _used(skill: str, output: AgentOutput) -> list[str]:
    """A target of several skills is used if any of them is."""
    return [*output.skills, skill] if output.loaded_skill else output.skills


def is_collision(case: Case, skill: str, output: AgentOutput) -> bool:
    """Whether a forbidden skill was used, or others in the place of an expected one."""
    (expected, forbidden), used = _demands(case, skill), _used(skill, output)
    return bool(forbidden.intersection(used) or (used and expected.difference(used)))


def misrouting(case: Case, skill: str, output: AgentOutput) -> str | None:
    """What was wrong with the skills that it used, if anything. `skill` is the one under test."""
    expected, forbidden = _demands(case, skill)
    used = _used(skill, output)
    if wrong := sorted(forbidden.intersection(used)):
        return f"{_MUST_NOT_USE}{wrong[0]}. {skills_sentence(output.skills)}"
    if lacking := sorted(expected.difference(used)):
        return f"{_MUST_USE}{lacking[0]}. {skills_sentence(output.skills)}"
    return None


def is_misrouting(feedback: str) -> bool:
    """Whether `misrouting` gave this feedback. The journal keeps no other sign of that."""
    return feedback.startswith((_MUST_USE, _MUST_NOT_USE))


def _demands(case: Case, skill: str) -> tuple[set[str], set[str]]:
    """The skills that the case expects, and those that it forbids."""
    expected, forbidden = set(filter(None, [case.expected_skill])), set(case.forbidden_skills)
    if case.should_trigger is not None:
        (expected if case.should_trigger else forbidden).add(skill)
    return expected, forbidden
