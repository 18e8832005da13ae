"""A simulated world as the rivals meet it. They train on half its cases, and score the rest."""

import json
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from gepa.strategies.proposal_sampling import ProposalTask

from benchmarks.rivals import RIVALS, Edit, Result
from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import TARGETS, Skill, World


def _skill(text: str) -> Skill:
    return tuple(json.loads(text))


def _with(edits: Skill, text: str) -> str:
    return json.dumps(_skill(text) + edits)


class SimulatedArena:
    start = "[]"

    def __init__(self, world: World) -> None:
        self.world, self.seed, self.kept = world, world.seed, self.start
        half = len(world.cases) // 2
        self.train, self.validation = world.cases[:half], world.cases[half:]
        self._waiting: Skill = ()

    def affords(self, calls: int) -> bool:
        """A diagnosis may overrun, in the rival's favour."""
        world = self.world
        return world.calls + world.setting.proposal_calls + calls <= world.setting.calls

    def run(self, skill: str, cases: Sequence[int]) -> list[Result]:
        return [Result(case, fmean(self.world.run(_skill(skill), case))) for case in cases]

    def keep(self, skill: str) -> None:
        self.kept = skill

    def edits(self, skill: str, most: int) -> list[Edit]:
        world, found = self.world, []
        while not found or (len(found) < most and self.affords(len(self.validation))):
            failed = world.failures(_skill(skill), self.train)
            world.calls += world.setting.proposal_calls
            for number in world.propose([*failed]):
                targets = [Result(case, failed[case]) for case in world.edits[number].targets]
                found.append(Edit(partial(_with, (number,)), targets))
        return found

    def gepa_settings(self) -> dict:
        return {"custom_candidate_proposer": self._propose, "sampling_strategy": self}

    def sample_tasks(self, state, candidate_selector, batch_sampler, trainset):
        """GEPA's minibatch is the proposal's own targets, which tell it most."""
        world, position = self.world, candidate_selector.select_candidate_idx(state)
        parent = state.program_candidates[position]
        self._waiting = world.propose([*world.failures(_skill(parent["skill"]), self.train)])
        targets = list(world.edits[self._waiting[0]].targets or self.train[:TARGETS])
        return [ProposalTask(position, parent, targets, trainset.fetch(targets))]

    def _propose(self, candidate, reflective_dataset, components_to_update):
        """GEPA does not ask, or pay, if the parent has passed its whole minibatch."""
        self.world.calls += self.world.setting.proposal_calls
        return {"skill": _with(self._waiting, candidate["skill"])}


def rival_night(name: str, world: World) -> Outcome:
    """A rival takes no final test, so it ships whatever it has kept."""
    RIVALS[name](arena := SimulatedArena(world))
    return Outcome.of(world, _skill(arena.kept), _skill(arena.kept))
