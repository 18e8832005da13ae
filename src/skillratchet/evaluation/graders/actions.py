"""Graders that look at what the agent did: the tools and the skills that it used."""

import json
from typing import Any

from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.evaluation import SkillUsedGrader, ToolUsedGrader
from skillratchet.evaluation.graders.interface import Grade, Grader, Work
from skillratchet.importers.interface import dig, text_of


class ToolUsed(Grader):
    settings: ToolUsedGrader
    reads_files = reads_rubric = False
    needs_tools = True

    def grade(self, work: Work) -> Grade:
        name, wanted, calls = self.settings.name, self.settings.input, work.output.tool_calls
        if calls and not isinstance(calls, list):
            feedback = "The agent's `tool_calls` is not a list, so it names no tool."
            return Grade(passed=False, feedback=feedback, undecided=True)
        own = [call for call in calls or [] if tool_name(call) == name]
        if not own:
            used = join_truncated(dict.fromkeys(map(tool_name, calls or [])), 10) or "no tool"
            return Grade(passed=False, feedback=f"It did not call {name}. It called {used}.")
        if wanted is None:
            return Grade(passed=True, feedback=f"It called {name}.")
        quoted = json.dumps(wanted, ensure_ascii=False)[1:-1]
        found = any(quoted in json.dumps(call, ensure_ascii=False) for call in own)
        feedback = f"It called {name}{'' if found else ', but never'} with {wanted!r}."
        return Grade(passed=found, feedback=feedback)


class SkillUsed(Grader):
    settings: SkillUsedGrader
    reads_files = reads_rubric = False
    needs_tools = True

    def grade(self, work: Work) -> Grade:
        used = work.output.skills
        return Grade(passed=self.settings.name in used, feedback=skills_sentence(used))


class ToolForbidden(ToolUsed):
    """For a negated check. An agent that reports no calls has not shown that it made none."""

    def grade(self, work: Work) -> Grade:
        calls = work.output.tool_calls
        if calls is None or (calls and not isinstance(calls, list)):
            raise ValueError(_unreported(f"the tool {self.settings.name}", "tool_calls"))
        return super().grade(work)


class SkillForbidden(SkillUsed):
    """For a negated check. An agent that reports no skills has not shown that it used none."""

    def grade(self, work: Work) -> Grade:
        output = work.output
        if output.skills_used is None and not output.skills and output.loaded_skill is None:
            raise ValueError(_unreported(f"the skill {self.settings.name}", "skills_used"))
        return super().grade(work)


def forbidding(grader: Grader) -> Grader:
    """The grader for a check with `negate`."""
    if isinstance(grader, ToolUsed):
        return ToolForbidden(grader.settings)
    return SkillForbidden(grader.settings) if isinstance(grader, SkillUsed) else grader


def _unreported(what: str, key: str) -> str:
    return (
        f"a check forbids {what}, and the agent did not say what it used. Have it reply with "
        f'{{"output": ..., "{key}": [...]}}, where the list may be empty'
    )


def skills_sentence(used: list[str]) -> str:
    return f"It used {join_truncated(used, 10) or 'no skill'}."


def tool_name(call: Any) -> str:
    """A call is its tool's name, or an object that has one, as in a chat completion."""
    if not isinstance(call, dict):
        return text_of(call)
    return text_of(call.get("name") or call.get("tool") or dig(call, "function", "name"))
