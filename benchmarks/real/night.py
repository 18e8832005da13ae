"""One night of one method on one task: its cases, its calls, its proposer and its true scores."""

import json
import random
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from benchmarks.real import model
from benchmarks.real.tasks import Case, Task
from benchmarks.rivals import MINIBATCH, Edit, Result
from skillratchet.base.model_output import object_in

SUITE, _VALIDATION, _DIAGNOSIS = 180, 60, 8
_PREFACE = (
    f"The agent is {model.NAME}, a small model. It reads the first {model.LONGEST_SKILL} "
    "characters of the instructions, not counting any frontmatter, and then the input.\n\n"
)
"""Every method's prompts begin with this."""
_ASK_FOR_EDITS = """\
An agent follows these instructions:
<instructions>
{skill}
</instructions>

Here is what it did on some cases:
{results}

Find what the failures have in common, and propose up to {most} separate edits that would mend them
on other cases too. Reply with JSON alone. To append text, leave `old` empty.
{{"edits": [{{"old": "exact text to replace", "new": "its replacement", "cases": [numbers of the
failed cases that it should mend]}}]}}
"""


class Night:
    """It is the rivals' `Arena`. With no `proposer`, rules are drawn from the task's script."""

    def __init__(
        self, task: Task, seed: int, budget: int, proposer: Callable[[str], str] | None
    ) -> None:
        self.task, self.seed, self.budget, self.proposer = task, seed, budget, proposer
        self.start, self.cases = task.start, task.suite(seed, SUITE)
        self.validation, self.train = self.cases[:_VALIDATION], self.cases[_VALIDATION:]
        self.calls = self.proposals = 0
        self.kept = [(0, self.start)]
        self._luck = random.Random(seed)

    def answer(self, prompts: Sequence[str]) -> list[str]:
        self.calls += len(prompts)
        found = model.replies(prompts, self.task.labels)
        return [self._luck.choices([*chances], [*chances.values()])[0] for chances in found]

    def pay_for_a_proposal(self) -> None:
        self.calls += 1
        self.proposals += 1

    def ask(self, prompt: str) -> str:
        self.pay_for_a_proposal()
        return self.proposer(_PREFACE + prompt)

    def scripted_rules(self, failures: Sequence[tuple[Case, str]], most: int) -> dict[str, Case]:
        """A rule for each of some failures. The script cannot tell which will help."""
        chosen = self._luck.sample(failures, min(most, len(failures)))
        return {self._luck.choice(self.task.rules(case, reply)): case for case, reply in chosen}

    def true_scores(self, skill: str) -> tuple[float, float]:
        """The expected score and pass rate on the unseen cases, in points."""
        cases = self.task.unseen
        found = model.replies([model.prompt(skill, case.text) for case in cases], self.task.labels)
        scores = [
            [(chance, case.score(reply)) for reply, chance in chances.items()]
            for case, chances in zip(cases, found, strict=True)
        ]
        mean = fmean(sum(chance * score for chance, score in each) for each in scores)
        passes = fmean(sum(chance * (score == 1) for chance, score in each) for each in scores)
        return round(100 * mean, 2), round(100 * passes, 2)

    def kept_at(self, calls: int) -> str:
        return [skill for spent, skill in self.kept if spent <= calls][-1]

    # The rest is for the rivals.

    def affords(self, calls: int) -> bool:
        return self.calls + _DIAGNOSIS + 1 + calls <= self.budget

    def keep(self, skill: str) -> None:
        self.kept.append((self.calls, skill))

    def run(self, skill: str, cases: Sequence[Case]) -> list[Result]:
        replies = self.answer([model.prompt(skill, case.text) for case in cases])
        return [
            Result(case, case.score(reply), reply, _feedback(case, reply))
            for case, reply in zip(cases, replies, strict=True)
        ]

    def edits(self, skill: str, most: int) -> list[Edit]:
        results = self.run(skill, self._luck.sample(self.train, _DIAGNOSIS))
        if self.proposer is None:
            return self._scripted_edits(results, most)
        failed = {n: result for n, result in enumerate(results, 1) if result.score < 1}
        shown = "\n".join(
            json.dumps({"case": n, "input": r.case.text, "reply": r.reply, "verdict": r.feedback})
            for n, r in enumerate(results, 1)
        )
        reply = self.ask(_ASK_FOR_EDITS.format(skill=skill, results=shown, most=most))
        return [
            Edit(
                partial(_replaced, each.get("old") or "", each.get("new") or ""),
                [failed[n] for n in each.get("cases", []) if n in failed] or [*failed.values()],
            )
            for each in object_in(reply).get("edits", [])[:most]
        ]

    def _scripted_edits(self, results: Sequence[Result], most: int) -> list[Edit]:
        self.pay_for_a_proposal()
        failed = {result.case: result for result in results if result.score < 1}
        rules = self.scripted_rules([(r.case, r.reply) for r in failed.values()], most)
        return [Edit(partial(_replaced, "", rule), [failed[case]]) for rule, case in rules.items()]

    def gepa_settings(self) -> dict:
        def scripted(candidate, dataset, components):
            skill = candidate["skill"]
            for edit in self._scripted_edits([row.result for row in dataset["skill"]], MINIBATCH):
                skill = edit.apply(skill)
            return {"skill": skill}

        if self.proposer is None:
            return {"custom_candidate_proposer": scripted}
        return {"reflection_lm": self.ask}


def _feedback(case: Case, reply: str) -> str:
    if not (unmet := case.unmet(reply)):
        return "Correct."
    met = [name for name, _ in case.patterns if name not in unmet]
    return f"Not met: {'; '.join(unmet)}." + (f" Met: {'; '.join(met)}." if met else "")


def _replaced(old: str, new: str, skill: str) -> str:
    if old:
        return skill.replace(old, new, 1)
    return skill if new in skill.splitlines() else f"{skill}\n{new}"
