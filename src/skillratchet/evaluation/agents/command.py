"""Any program that reads a JSON request and prints a reply."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from skillratchet.contracts.evaluation import CommandAgent
from skillratchet.evaluation.agents.interface import Agent, AgentOutput, AgentTask, output_of
from skillratchet.evaluation.commands import scripts_in
from skillratchet.formats.model_output import json_values


class Program(Agent):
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
