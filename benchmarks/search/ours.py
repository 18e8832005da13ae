"""The real `run` loop, gate, ledger and final test. Only the agent and the proposer are simulated.

To save time, calls are answered in this process, and nothing waits for the disk.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import Skill, World
from skillratchet import Experiment, Options
from skillratchet.agents.interface import AgentOutput
from skillratchet.api.night_api import run
from skillratchet.contracts.events import DraftChosen, RoundPlanned, Version
from skillratchet.experiment.stage import Proposal
from skillratchet.gate.checks import limit_check
from skillratchet.gate.versions import VERSIONS, current_rules
from skillratchet.search.pool.contents import Pool
from skillratchet.search.proposers.context import train_results
from skillratchet.search.proposers.proposer import Edit, Proposer, Several
from skillratchet.skill.tree import File, Package
from skillratchet.trials.call import Call, CallKey
from skillratchet.workspace.handle import Workspace

HEAD = "---\nname: simulated\ndescription: A simulated skill.\n---\n"
_RULE = re.compile(rb" r(\d+)")


def with_edits(world: World, package: Package, edits: Skill) -> Package:
    """Each edit adds its number to the line that it rewrites."""
    lines = package.content("SKILL.md").decode().splitlines()
    for number in edits:
        lines[HEAD.count("\n") + world.edits[number].place] += f" r{number}"
    return Package.of({"SKILL.md": File("".join(f"{line}\n" for line in lines).encode())})


def skill_in(content: bytes) -> Skill:
    return tuple(map(int, _RULE.findall(content)))


def objective_for(world: World, strategy: str = "one_at_a_time", **statistics) -> dict:
    """Every key that is left out has its default, as in the objective that `start` writes."""
    return {
        "plateau_limit": 10**6,
        "max_calls": world.setting.calls,
        "search": {"strategy": strategy},
        "statistics": statistics,
        "evaluation": {
            "cases": "cases.json",
            "agent": {"kind": "command", "command": ["simulated"]},
            "grader": {"kind": "exact"},
            "seed": world.seed,
        },
    }


def begin(world: World, folder: Path, objective: dict) -> Experiment:
    size = world.setting.family
    splits = {"train": world.train, "validation": world.validation, "test": world.test}
    cases = [
        {"id": f"case-{n}", "input": f"q{n}", "expected": "yes", "split": split}
        | ({"family": f"family-{n // size}"} if size > 1 else {})
        for split, numbers in splits.items()
        for n in numbers
    ]
    (folder / "simulated").mkdir()
    places = "".join(f"Place {n}:\n" for n in range(world.setting.places))
    (folder / "simulated/SKILL.md").write_text(HEAD + places)
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "objective.json").write_text(json.dumps(objective))
    experiment = Experiment(folder / "workspace", folder / "simulated")
    experiment.init(folder / "objective.json")
    return Experiment(experiment.workspace)


@contextmanager
def simulating(world: World) -> Iterator[Path]:
    def answer(worker, job, done) -> None:
        if job.target is None:
            world.calls += 1
            return done(AgentOutput())
        skill, case = (
            skill_in(job.target.lead.files["SKILL.md"].content),
            int(job.request["input"][1:]),
        )
        return done(AgentOutput(text="yes" if world.passes(skill, case) else "no"))

    with (
        mock.patch("skillratchet.trials.executors._on_a_thread", answer),
        mock.patch("os.fsync", lambda descriptor: None),
        tempfile.TemporaryDirectory() as folder,
    ):
        yield Path(folder)


@dataclass
class SimulatedProposer(Proposer):
    """It aims at the failures that a real proposer would be shown, which the night pays for."""

    world: World
    _failures: tuple[object, list[int]] = None, []

    def propose(self, evaluator) -> Edit | Several:
        world, workspace, suite = self.world, evaluator.workspace, evaluator.suite
        failed, job = self._failed(evaluator), suite.job(suite.evaluation.agent, {})
        for step in range(world.setting.proposal_calls):
            slot = len(world.edits), step
            key = CallKey(role="proposer", purpose="proposal", agent_fingerprint="", slot=slot)
            evaluator.runner.ask(Call(key, job))
        shown, edits = Pool.of(workspace).foundation(), world.propose(failed)

        def offer(parts: Skill) -> Edit:
            repairs = [f"case-{target}" for target in world.edits[parts[0]].targets]
            proposal = Proposal(hypothesis=f"Rule {parts[0]}", repairs=repairs, source="simulated")
            return Edit(with_edits(world, shown.package, parts), proposal, shown)

        if workspace.objective.search.strategy == "pool":
            return Several([offer((number,)) for number in edits])
        return offer(edits)

    def _failed(self, evaluator) -> list[int]:
        """Read again only when there can be new results, to save time."""
        state = evaluator.workspace.state
        if (now := (state.best, len(state.pool.rounds))) != self._failures[0]:
            results = train_results(evaluator)
            self._failures = (
                now,
                [int(r.spec.case.input[1:]) for r in results if not r.trial.passed],
            )
        return self._failures[1]


def _night(world: World, strategy: str = "one_at_a_time", **statistics) -> Outcome:
    night, proposer = Outcome(), SimulatedProposer(world)
    with simulating(world) as folder:
        experiment = begin(world, folder, objective_for(world, strategy, **statistics))
        # A long run of failures at the screen ends one command, and the next carries on.
        workspace, result = Workspace(experiment.workspace), None
        while result is None or result.stop_reason == "screen_failures":
            result = run(workspace, lambda _: proposer, Options(), None, [])
        state = workspace.state
        assert (result.stop_reason, state.progress.calls) == ("max_calls", world.calls)

        def skill(version: Version) -> Skill:
            return skill_in(workspace.package(version).content("SKILL.md"))

        spent = {e.purpose: n for n, e in enumerate(workspace.journal().entries, 1)}
        for staged in state.lineage:
            night.promote(world, skill(staged.candidate), spent[f"{staged.measured_as} validation"])
        night.end(world, skill(state.best), skill(state.draft))
        night.drafts = [
            (calls, world.gain(skill(draft))) for calls, draft in _drafts(workspace, spent)
        ]
        if result.draft:
            low, high = (100 * limit for limit in result.draft.interval)
            night.estimate = 100 * result.draft.estimated_gain
            night.covered = low <= night.draft_gain - night.gain <= high
        night.shipped = bool(state.lineage) and experiment.finalize(folder / "shipped").passed
        assert world.calls <= world.setting.calls
        assert world.seed % 10 or experiment.audit().intact
    return night


def _drafts(workspace: Workspace, spent: dict[str, int]) -> Iterator[tuple[int, Version]]:
    """Each draft, and the calls that had been made when it was chosen."""
    calls = 0
    for record in workspace.records:
        if isinstance(record.event, RoundPlanned):
            calls = spent[record.event.purpose]
        elif isinstance(record.event, DraftChosen):
            yield calls, record.event.version


def pool(world: World) -> Outcome:
    return _night(world, "pool")


def one_at_a_time(world: World) -> Outcome:
    return _night(world)


def reused_parent(world: World) -> Outcome:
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
        return [limit_check("screen_repairs", "early", net(cases), ">", 0)]

    with (
        mock.patch("skillratchet.gate.early_rejection.screen_checks", checks),
        mock.patch(
            "skillratchet.gate.early_rejection.is_settled",
            lambda rules, staged, cases, n: net(cases) >= 2,
        ),
    ):
        return _night(world)


def stricter(world: World) -> Outcome:
    return _night(world, alpha=0.025)
