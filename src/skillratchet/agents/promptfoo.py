"""Running the user's own promptfoo with no model, on a config that is written for the purpose."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from skillratchet.agents.command_files import scripts_in
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.process import Finished
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import PromptfooCommand

PROGRAM = "promptfoo"
SCRIPT = "{script}"
"""In an assertion, it stands for the path of the script that the command names."""
_QUIET = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG", "ERROR_LOG")
_FEEDBACK = 2000
Run = Callable[[Sequence[str], dict[str, str]], Finished]


def program_near(folder: Path) -> str | None:
    """The project's own copy, as a path from `folder`, or else the one on PATH."""
    here = folder.resolve()
    copies = (above / "node_modules/.bin" / PROGRAM for above in (here, *here.parents))
    if own := next(filter(os.path.isfile, copies), None):
        return os.path.relpath(own, here)
    return PROGRAM if shutil.which(PROGRAM) else None


def results_of(program: str, config: dict[str, Any], scratch: Path, run: Run) -> list[Any]:
    """One for each test, in order. Raises ValueError, with the cause, if promptfoo gives none."""
    written, results = scratch / "config.json", scratch / "results.json"
    written.write_text(json.dumps({"providers": ["echo"], **config}))
    flags = ("--no-cache", "--no-write", "--no-table", "--no-progress-bar")
    env = {f"PROMPTFOO_DISABLE_{name}": "1" for name in _QUIET}
    env["PROMPTFOO_CONFIG_DIR"] = str(scratch / "home")
    done = run([program, "eval", "-c", str(written), "-o", str(results), *flags], env)
    found = dig(json.loads(results.read_bytes()), "results", "results") if results.exists() else []
    if len(found or []) != len(config["tests"]):
        said = re.search(r"(?m)^.*Error.*", f"{done.stderr}\n{done.stdout}")
        raise ValueError(
            f"promptfoo gave no result: {clip(said[0], 200) if said else done.failure}"
        )
    return sorted(found, key=lambda result: result["testIdx"])


class PromptfooProgram(Agent):
    """Replies with the fields of a grade."""

    settings: PromptfooCommand

    def run(self, task: AgentTask) -> AgentOutput:
        program, *scripts = task.resolved(self.settings.command)
        assertion = dict(task.request["assertion"])
        if scripts:
            assertion["value"] = text_of(assertion["value"]).replace(SCRIPT, scripts[0])
        # Read from a file, the reply is taken neither for a template nor for a reference.
        (reply := task.folder / "reply.txt").write_text(task.request["output"], encoding="utf-8")
        (provider := task.folder / "reply.cjs").write_text(
            "module.exports = class { id() { return 'reply'; } async callApi() { return "
            f"{{output: require('fs').readFileSync({json.dumps(str(reply))}, 'utf8')}}; }} }};"
        )
        config = {
            "providers": [f"file://{provider}"],
            "prompts": ["{{ asked[0] }}"],
            "tests": [
                {
                    "vars": {**task.request["vars"], "asked": [task.prompt]},
                    "assert": [assertion],
                    "options": {"disableVarExpansion": True},
                }
            ],
        }
        try:
            [result] = results_of(program, config, task.folder, lambda c, env: task.run(c, "", env))
        except ValueError as problem:
            return AgentOutput(error=str(problem))
        if not (verdict := result.get("gradingResult")):
            return AgentOutput(error=f"promptfoo failed: {result.get('error')}", retry=False)
        reason = text_of(verdict.get("reason"))[:_FEEDBACK]
        return AgentOutput(text=json.dumps({"passed": verdict["pass"], "feedback": reason}))

    def scripts(self, base: Path) -> Iterable[str]:
        """promptfoo itself is not frozen, as no other installed program is."""
        return scripts_in([PROGRAM, *self.settings.command[1:]], base)
