"""Trials and judges that are functions of the test, run through the real runner in this process."""

import json
from dataclasses import replace

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.program import Program
from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options
from skillratchet.contracts.objective import Objective
from skillratchet.skill.target import Target
from skillratchet.skill.tree import File, Package
from skillratchet.trials.arms import Arm
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace.journal import Journal
from tests.support import OBJECTIVE, validation_pairs, write

PROGRAM = {"kind": "command", "command": ["true"]}
RUBRIC = {"kind": "judge", "judge": PROGRAM, "rubric": ["Is right"]}
PAIRWISE = {"kind": "pairwise", "judges": [PROGRAM], "question": "Which is better?"}
PAGE = (
    "# Ledgers\nAlways add the totals up twice.\nRound to whole dollars.\nName the region first.\n"
)


def said(met, evidence="So it is"):
    return json.dumps({"criteria": [{"id": "c1", "met": met, "evidence": evidence}]})


class Court:
    """`agent(has_skill, task)` and `judge(material, folder)` give text, or an output's fields."""

    def __init__(self, root, monkeypatch):
        self.root, self.shown, self.prompts = root, [], []
        monkeypatch.setattr(Program, "run", lambda _, task: self._answer(task))

    def run(self, agent, judge, grader=RUBRIC, *, case=None, released=False, **options):
        """No skill against the skill. It resumes from the calls of earlier runs."""
        self._agent, self._judge = agent, judge
        rows = [{"id": "q", "input": "Add it up", **(case or {})}]
        write(self.root / "cases.json", rows)
        evaluation = {"cases": "cases.json", "agent": PROGRAM, "grader": grader, "sandbox": "none"}
        objective = Objective.model_validate({**OBJECTIVE, "evaluation": evaluation})
        suite = load_suite(objective, self.root / "objective.json")
        suite = replace(suite, grades_as_released=released)
        package = Package.of({"SKILL.md": File(PAGE.encode()), "scripts/add.py": File(b"pass")})
        new = Arm(target=Target.of("ledgers", package.files()), label="candidate")
        arms = [Arm(target=Target("ledgers", {}, new.version), label="parent"), new]
        cache = CallCache(Journal(self.root, None))
        policy = RetryPolicy(retries=1, backoff_s=0)
        with open_runner(Options(**options), policy, cache) as runner:
            self.pairs = validation_pairs(runner, suite, arms)
        self.calls = runner.budget.calls
        assert self.calls <= suite.most_calls_for(1)
        return [tuple(trial.passed for trial in pair.trials) for pair in self.pairs]

    def _answer(self, task):
        if task.skill_dir:
            reply = self._agent((task.skill_dir / "SKILL.md").exists(), task)
        else:
            self.prompts.append(task.prompt)
            self.shown.append(json.loads(task.prompt.split("\n\n", 1)[1]))
            reply = self._judge(self.shown[-1], task.folder)
        return AgentOutput(**reply) if isinstance(reply, dict) else AgentOutput(text=reply)
