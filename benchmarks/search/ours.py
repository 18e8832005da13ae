"""The real `run` loop, gate, ledger and final test. Only the agent and the proposer are simulated.

To save time, calls are answered in this process, and nothing waits for the disk.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from unittest import mock

from benchmarks.search.worlds import PROPOSAL_CALLS, Outcome, Skill, World
from skillratchet import Experiment, Options
from skillratchet.api import running
from skillratchet.controller.staging import Proposal
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.calls import Call, CallKey
from skillratchet.rules.checks import check
from skillratchet.rules.versions import VERSIONS, current_rules
from skillratchet.search.proposers.interface import Edit, Proposer
from skillratchet.skill.tree import File, Package
from skillratchet.workspace.handle import Workspace

HEAD = "---\nname: simulated\ndescription: A simulated skill.\n---\n"


def package_of(skill: Skill) -> Package:
    rules = "".join(f"Rule {n} is for {' '.join(map(str, targets))}.\n" for n, targets in skill)
    return Package.of({"SKILL.md": File((HEAD + rules).encode())})


@lru_cache(maxsize=64)
def skill_in(content: bytes) -> Skill:
    rules = re.findall(rb"Rule (\d+) is for ([\d ]+)", content)
    return tuple((int(number), tuple(map(int, targets.split()))) for number, targets in rules)


def objective_for(world: World, **statistics) -> dict:
    return {
        "schema_version": 1,
        "primary_metric": "task_success_rate",
        "direction": "maximize",
        "min_delta": 0.03,
        "minimum_valid_pairs": len(world.validation),
        "plateau_limit": 10**6,
        "max_calls": world.setting.calls,
        "edit_budget": dict.fromkeys(
            ("max_changed_files", "max_added_lines", "max_deleted_lines", "max_total_line_changes"),
            9,
        ),
        "allowed_paths": ["SKILL.md"],
        "statistics": statistics,
        "evaluation": {
            "cases": "cases.json",
            "agent": {"kind": "command", "command": ["simulated"]},
            "grader": {"kind": "exact"},
            "seed": world.seed,
        },
    }


def begin(world: World, folder: Path, **statistics) -> Experiment:
    size = world.setting.family
    splits = {"train": world.train, "validation": world.validation, "test": world.test}
    cases = [
        {"id": f"case-{n}", "input": f"q{n}", "expected": "yes", "split": split}
        | ({"family": f"family-{n // size}"} if size > 1 else {})
        for split, numbers in splits.items()
        for n in numbers
    ]
    (folder / "simulated").mkdir()
    (folder / "simulated/SKILL.md").write_text(HEAD)
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "objective.json").write_text(json.dumps(objective_for(world, **statistics)))
    experiment = Experiment(folder / "workspace", folder / "simulated")
    experiment.init(folder / "objective.json")
    return Experiment(experiment.workspace)


@contextmanager
def simulating(world: World) -> Iterator[Path]:
    def answer(worker, job, done) -> None:
        if job.skill is None:
            world.calls += 1
            return done(AgentOutput())
        skill, case = skill_in(job.skill[1]["SKILL.md"].content), int(job.request["input"][1:])
        return done(AgentOutput(text="yes" if world.passes(skill, case) else "no"))

    with (
        mock.patch("skillratchet.evaluation.executors._on_a_thread", answer),
        mock.patch("os.fsync", lambda descriptor: None),
        tempfile.TemporaryDirectory() as folder,
    ):
        yield Path(folder)


@dataclass
class SimulatedProposer(Proposer):
    world: World
    night: Outcome

    def propose(self, evaluator) -> Edit:
        world, workspace, suite = self.world, evaluator.workspace, evaluator.suite
        job, number = suite.job(suite.evaluation.agent, {}), self.night.candidates
        for step in range(PROPOSAL_CALLS):
            slot = number, step
            key = CallKey(role="proposer", purpose="proposal", agent_fingerprint="", slot=slot)
            evaluator.runner.ask(Call(key, job))
        parent = skill_in(workspace.package(workspace.state.best).content("SKILL.md"))
        edit = world.propose(parent, number)
        self.night.tried(world, (*parent, edit))
        repairs = [f"case-{target}" for target in edit[1]]
        return Edit(
            package_of((*parent, edit)), Proposal(hypothesis=f"Rule {number}", repairs=repairs)
        )


def _night(world: World, **statistics) -> Outcome:
    night = Outcome([(0, 0)])
    proposer = SimulatedProposer(world, night)
    with simulating(world) as folder:
        experiment = begin(world, folder, **statistics)
        # A long run of failures at the screen ends one command, and the next carries on.
        workspace, reason = Workspace(experiment.workspace), "screen_failures"
        while reason == "screen_failures":
            reason = running.run(workspace, lambda _: proposer, Options(), None, []).stop_reason
        assert (reason, workspace.state.progress.calls) == (
            "max_calls",
            world.calls,
        )
        night.calls = world.calls
        spent = {e.purpose.split()[0]: n for n, e in enumerate(workspace.journal().entries, 1)}
        for staged in workspace.state.lineage:
            skill = skill_in(workspace.package(staged.candidate).content("SKILL.md"))
            night.promote(world, skill, spent[staged.candidate_id])
        night.shipped = bool(night.promotions) and experiment.finalize(folder / "shipped").passed
        assert world.calls <= world.setting.calls
        assert world.seed % 10 or experiment.audit().intact
    return night


def default(world: World) -> Outcome:
    return _night(world)


def pooled(world: World) -> Outcome:
    return _night(world, pool_parent=True)


def unordered(world: World) -> Outcome:
    rules = replace(current_rules(), failing_cases_first=False)
    with mock.patch.dict(VERSIONS, {rules.version: rules}):
        return _night(world)


def lenient_screen(world: World) -> Outcome:
    """Any net repair in three rounds passes, and two end the screen early."""

    def net(cases) -> int:
        return sum(b.passed - a.passed for case in cases for a, b in case.pairs())

    def checks(rules, staged, cases):
        return [check("screen_repairs", "early", "The net", Fraction(net(cases)), ">", Fraction(0))]

    with (
        mock.patch("skillratchet.rules.screen.screen_checks", checks),
        mock.patch(
            "skillratchet.rules.screen.is_settled", lambda rules, staged, cases, n: net(cases) >= 2
        ),
    ):
        return _night(world)


def stricter(world: World) -> Outcome:
    return _night(world, alpha=0.025)
