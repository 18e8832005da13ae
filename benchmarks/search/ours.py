"""The real `run` loop, gate, ledger and final test. Only the agent and the proposer are simulated.

To save time, calls are answered in this process, and nothing waits for the disk.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import Skill, World
from skillratchet import Experiment, Options
from skillratchet.agents.interface import AgentOutput
from skillratchet.api.night_api import run
from skillratchet.cases import planner
from skillratchet.cases.splits import assign
from skillratchet.contracts.cases import Case
from skillratchet.contracts.events import Version
from skillratchet.experiment.stage import Proposal
from skillratchet.search.pool.contents import Pool, uses_the_pool
from skillratchet.search.proposers.context import train_results
from skillratchet.search.proposers.proposer import Edit, Proposer, Several
from skillratchet.skill.tree import File, Package
from skillratchet.starting.proposal import FOR_CRITERIA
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


def objective_for(world: World, holdout: str, **changes) -> dict:
    """As `start` writes it, but with a cap, and with no limit on rejections."""
    return {
        "plateau_limit": 10**6,
        "max_calls": world.setting.calls,
        "holdout": holdout,
        **(FOR_CRITERIA if world.setting.criteria[1] > 1 else {}),
        "evaluation": {
            "cases": "cases.json",
            "agent": {"kind": "command", "command": ["simulated"]},
            "seed": world.seed,
        },
        **changes,
    }


def begin(world: World, folder: Path, objective: dict) -> Experiment:
    """The cases are split as `start` splits them."""
    size = world.setting.family
    cases = [Case(f"case-{n}", f"q{n}", family=f"family-{n // size}") for n in world.cases]
    ratios = planner.ratios_for(len(cases) // size, objective["holdout"])
    splits = assign(cases, ratios, seed=0)
    written = [
        {"id": case.id, "input": case.input, "family": case.family, "split": splits[case.id]}
        | {"checks": [{"kind": "regex", "expected": f"^.{{{k}}}1"} for k in range(criteria)]}
        for case, criteria in zip(cases, world.criteria.tolist(), strict=False)
    ]
    (folder / "simulated").mkdir()
    places = "".join(f"Place {n}:\n" for n in range(world.setting.places))
    (folder / "simulated/SKILL.md").write_text(HEAD + places)
    (folder / "cases.json").write_text(json.dumps(written))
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
            skill_in(job.target.files["SKILL.md"].content),
            int(job.request["input"][1:]),
        )
        return done(AgentOutput(text="".join("01"[met] for met in world.run(skill, case))))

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

        if len(edits) > 1 and uses_the_pool(workspace):
            return Several([offer((number,)) for number in edits])
        return offer(edits)

    def _failed(self, evaluator) -> list[int]:
        """Read again only when there can be new results, to save time."""
        state = evaluator.workspace.state
        if (now := (state.best, state.pool.measurements)) != self._failures[0]:
            results, _ = train_results(evaluator)
            self._failures = (
                now,
                [int(r.spec.case.input[1:]) for r in results if not r.trial.passed],
            )
        return self._failures[1]


def night(world: World, **changes) -> Outcome:
    """`changes` are to the objective."""
    proposer = SimulatedProposer(world)
    with simulating(world) as folder:
        experiment = begin(world, folder, objective_for(world, world.setting.holdout, **changes))
        # A long run of failures at the screen ends one command, and the next carries on.
        workspace, result = Workspace(experiment.workspace), None
        while result is None or result.stop_reason == "screen_failures":
            result = run(workspace, lambda _: proposer, Options(), None, [])
        state = workspace.state
        assert (result.stop_reason, state.progress.calls) == ("max_calls", world.calls)

        def skill(version: Version) -> Skill:
            return skill_in(workspace.package(version).content("SKILL.md"))

        forecast = state.lineage and experiment.preview_finalize().shipping.chance
        shipped = state.lineage and experiment.finalize(folder / "shipped").passed
        outcome = Outcome.of(world, skill(state.draft), skill(state.best) if shipped else ())
        outcome.forecast = forecast if state.lineage else None
        if result.draft and result.draft.interval:
            before = state.lineage[-1].parent if result.draft.candidate_id else state.best
            low, high = (100 * limit for limit in result.draft.interval)
            outcome.covered = low <= outcome.gain - world.gain(skill(before)) <= high
            outcome.likely = result.draft.likely
        assert world.calls <= world.setting.calls
        assert world.seed % 10 or experiment.audit().intact
    return outcome
