"""Agents that are programs: one that answers a JSON request, and a whole evaluator."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from skillratchet.agents.command_files import resolved, scripts_in
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask, output_of
from skillratchet.base.model_output import json_values
from skillratchet.contracts.evaluation import CommandAgent, SuiteCommand

_CONFIGURATIONS = (".yaml", ".yml", ".toml", ".ini")


class Program(Agent):
    """The `command` agent: any program that reads a JSON request and prints a reply."""

    settings: CommandAgent

    def run(self, task: AgentTask) -> AgentOutput:
        command = self.settings.command
        paths = filter(None, (str(task.base), os.environ.get("PYTHONPATH")))
        env = {"PYTHONPATH": os.pathsep.join(paths)} if "-m" in command[:3] else {}
        done = task.run(task.resolved(command), json.dumps(task.request) + "\n", env)
        replies = [v for v in json_values(done.stdout) if isinstance(v, dict) and "output" in v]
        output = output_of(replies[-1] if replies else done.stdout.strip(), done.stderr)
        if done.status != 0 and not output.outage:
            spent = output.model_dump(include={"tokens", "cost", "log"})
            if done.status is None:
                return AgentOutput(timed_out=True, **spent)
            return AgentOutput(error=done.failure, outage=done.status == os.EX_TEMPFAIL, **spent)
        return output.model_copy(update={"truncated": True}) if done.cut else output

    def scripts(self, base: Path) -> Iterable[str]:
        return scripts_in(self.settings.command, base)


class OwnEvaluator(Agent):
    """A user's whole evaluator, such as promptfoo or pytest, run on one skill and several cases.

    Its request has `case_ids`, and its output's text is the path of the results.
    """

    settings: SuiteCommand
    has_tools = False

    def run(self, task: AgentTask) -> AgentOutput:
        ids, results = task.folder / "cases.txt", task.folder / "results"
        ids.write_text("".join(f"{name}\n" for name in task.request["case_ids"]), "utf-8")
        results.mkdir()
        # promptfoo chooses a format by the ending. We tell it from the content.
        places = {"{skill_dir}": task.skill_dir, "{cases}": ids, "{output}": results / "out.json"}
        command = resolved(self.settings.command)
        for name, place in places.items():
            command = [word.replace(name, str(place)) for word in command]
        done = task.processes.run(command, "", task.base, task.timeout_s)
        if done.status is None:
            cause = "the evaluator ran out of time"
            return AgentOutput(error=cause, timed_out=True, log=done.stderr)
        # Evaluators exit with an error when a test fails, so only the results tell.
        if (written := _only_entry(results)) is None:
            cause = f"the evaluator wrote no results to {{output}} ({done.failure})"
            return AgentOutput(error=cause, log=done.stderr)
        inside = _only_entry(written) if written.is_dir() else None
        return AgentOutput(text=str(inside if inside and inside.is_file() else written))

    def scripts(self, base: Path) -> Iterable[str]:
        words = [word for word in self.settings.command if "{" not in word]
        named = [word for word in words if word.endswith(_CONFIGURATIONS) and " " not in word]
        return [*scripts_in(words, base), *(word for word in named if (base / word).is_file())]


def _only_entry(folder: Path) -> Path | None:
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 else None
