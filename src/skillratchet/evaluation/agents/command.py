"""Any program that reads a JSON request and prints a reply."""

import json
import os

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.evaluation import CommandAgent
from skillratchet.evaluation import process
from skillratchet.evaluation.agents.interface import AgentTask, json_values, reply_of


def call(agent: CommandAgent, task: AgentTask) -> Reply:
    paths = filter(None, (str(task.base), os.environ.get("PYTHONPATH")))
    env = {"PYTHONPATH": os.pathsep.join(paths)} if "-m" in agent.command[:3] else {}
    command = process.resolved(agent.command, task.base)
    done = process.run(command, json.dumps(task.request) + "\n", task.folder, task.timeout_s, env)
    if done.status is None:
        return Reply(overran=True, log=done.stderr)
    if done.status:
        return Reply(error=done.failure, log=done.stderr)
    replies = [v for v in json_values(done.stdout) if isinstance(v, dict) and "output" in v]
    return reply_of(replies[-1] if replies else done.stdout.strip(), done.stderr)
