"""Graders of how the agent went about its work: its calls, their order, and what they cost."""

from collections.abc import Iterator
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.mcp.servers import without_plugin
from skillratchet.agents.transcript import Message, Step, ToolCall
from skillratchet.base.json_text import compact_json, dig, text_of
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.cases import Case
from skillratchet.contracts.clients import names_like
from skillratchet.contracts.evaluation import CallPattern, ToolCallsGrader, TraceGrader, UsageGrader
from skillratchet.trials.graders.actions import ActionGrader, unreported
from skillratchet.trials.graders.comparing import require_a_pattern
from skillratchet.trials.graders.files import new_files
from skillratchet.trials.graders.grader import Grade, Grader, Work
from skillratchet.trials.graders.matching import grade_in_host, search

SKILL_TOOL = "Skill"
_SAME_ARGUMENTS = (("command", "cmd"), ("path", "file_path", "filePath"))


class _UndecidedError(Exception):
    """Holds the grade of a match that ran out of time."""


class ToolCalls(ActionGrader):
    settings: ToolCallsGrader

    def grade(self, work: Work) -> Grade:
        settings, calls = self.settings, _calls_of(work.output)
        is_limited = self.is_negated or settings.max is not None
        if is_limited and not work.output.transcript.lists_calls:
            raise ValueError(unreported("some calls", "tool_calls"))
        try:
            places = [[n for n, c in enumerate(calls) if _is(k, c)] for k in settings.calls]
        except _UndecidedError as stopped:
            grade: Grade = stopped.args[0]
            return grade
        used = f"It called {join_truncated(dict.fromkeys(c.name for c in calls), 10) or 'no tool'}."
        if len(places) > 1:
            return Grade(passed=self._are_in_order(places), feedback=used)
        made = len(places[0])
        is_right = settings.min <= made and (settings.max is None or made <= settings.max)
        return Grade(passed=is_right, feedback=f"It made {count(made, 'such call')}. {used}")

    def _are_in_order(self, places: list[list[int]]) -> bool:
        last = -1
        for own in places:
            later = [n for n in (own[:1] if self.settings.by_first_use else own) if n > last]
            if not later:
                return False
            last = later[0]
        return True


def _calls_of(output: AgentOutput) -> list[ToolCall]:
    """With a call for each skill that was loaded without one, as by reading its file."""
    calls = output.transcript.calls
    asked = " ".join(text_of(c.input) for c in calls if c.name in names_like(SKILL_TOOL))
    unasked = (name for name in output.skills if name not in asked)
    return [*(ToolCall(name=SKILL_TOOL, input={"skill": name}) for name in unasked), *calls]


def _is(kind: CallPattern, call: ToolCall) -> bool:
    given = call.input
    if call.name in names_like(SKILL_TOOL) and dig(given, "name"):
        given = {"skill": given["name"], **given}
    names = names_like(call.name) | {without_plugin(call.name)}
    return (
        (kind.name is None or any(_matches(kind.name, name) for name in sorted(names)))
        and (kind.input is None or _matches(kind.input, compact_json(given)))
        and all(_matches(pattern, _argument(given, key)) for key, pattern in kind.args.items())
        and (kind.outside is None or not grade_in_host("schema", kind.outside, given).passed)
    )


def _argument(given: object, key: str) -> str:
    keys = next((same for same in _SAME_ARGUMENTS if key in same), (key,))
    return text_of(next(filter(None, (dig(given, name) for name in keys)), None))


def _matches(pattern: str, text: str) -> bool:
    if (grade := search(pattern, 0, text)).undecided:
        raise _UndecidedError(grade)
    return grade.passed


class Trace(ActionGrader):
    """Messages are written as Claude Code prints them, whichever agent it was."""

    settings: TraceGrader

    def check_case(self, case: Case) -> None:
        require_a_pattern(case.expected)

    def grade(self, work: Work) -> Grade:
        output = work.output
        if self.settings.of == "new_files":
            return search(work.case.expected, 0, "\n".join(new_files(work)))
        if self.is_negated and not output.transcript.lists_calls:
            raise ValueError(unreported("some steps", "tool_calls"))
        if self.settings.of == "mcp_calls":
            calls = (call for call in output.transcript.calls if call.name.startswith("mcp__"))
            lines = [{"tool": c.name, "input": c.input, "output": c.result} for c in calls]
        else:
            steps = [*output.transcript.steps]
            if not output.transcript.messages:
                steps.append(Message(text=output.text))
            lines = [line for step in steps for line in _as_printed(step)]
        return search(work.case.expected, 0, "\n".join(map(compact_json, lines)))


def _as_printed(step: Step) -> Iterator[dict[str, Any]]:
    def line(role: str, **block: Any) -> dict[str, Any]:
        return {"type": role, "message": {"role": role, "content": [block]}}

    if isinstance(step, Message):
        yield line(step.role, type="text", text=step.text)
    else:
        yield line("assistant", type="tool_use", name=step.name, input=step.input)
        yield line("user", type="tool_result", content=step.result, is_error=step.failed)


class Usage(Grader):
    settings: UsageGrader
    reads_files = reads_rubric = False

    def grade(self, work: Work) -> Grade:
        output = work.output
        used = {
            "tool_calls": output.transcript.call_count,
            **output.model_dump(include={"tokens", "cost", "duration_ms"}),
        }
        over = [
            f"Its {name} came to {amount:,g}, where the limit is {limit:,g}."
            for name, amount in used.items()
            if (limit := getattr(self.settings, name)) is not None and amount and amount > limit
        ]
        return Grade(passed=not over, feedback=" ".join(over))
