"""The peers, by their own code, and a plain McNemar gate. No step starts unless it is paid for."""

import json
from statistics import fmean

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.proposal_sampling import ProposalTask
from skillopt.evaluation.gate import evaluate_gate

from benchmarks.search.worlds import PROPOSAL_CALLS, Outcome, Skill, World
from skillratchet.stats.mcnemar import mcnemar

MIN_DELTA, ALPHA = 0.03, 0.05


def _left(world: World) -> int:
    return world.setting.calls - 2 * len(world.test) - world.calls


def _proposal(world: World, night: Outcome, parent: Skill) -> Skill:
    world.calls += PROPOSAL_CALLS
    skill = (*parent, world.propose(parent, night.candidates))
    night.tried(world, skill)
    return skill


def _mcnemar_passes(world: World, parent: Skill, skill: Skill, cases: range) -> bool:
    changes = [world.passes(skill, case) - world.passes(parent, case) for case in cases]
    p_value = mcnemar(changes.count(1), changes.count(-1)).p_value("mid_p")
    return sum(changes) > MIN_DELTA * len(cases) and p_value <= ALPHA


def full_mcnemar(world: World) -> Outcome:
    night, best = Outcome([(0, 0)]), ()
    while _left(world) >= PROPOSAL_CALLS + 2 * len(world.validation):
        skill = _proposal(world, night, best)
        if _mcnemar_passes(world, best, skill, world.validation):
            night.promote(world, best := skill, world.calls)
    night.calls = world.calls
    night.shipped = bool(best) and _mcnemar_passes(world, (), best, world.test)
    return night


def skillopt(world: World) -> Outcome:
    def score(skill: Skill) -> float:
        return fmean(world.passes(skill, case) for case in world.validation)

    night, best, bar, step = Outcome([(0, 0)]), (), score(()), 0
    while _left(world) >= PROPOSAL_CALLS + len(world.validation):
        skill = _proposal(world, night, best)
        result = evaluate_gate(
            str(skill), score(skill), str(best), bar, str(best), bar, step, night.candidates
        )
        if result.action != "reject":
            bar, step = result.best_score, result.best_step
            night.promote(world, best := skill, world.calls)
    night.calls, night.shipped = world.calls, bool(best)
    return night


def _skill_in(candidate: dict[str, str]) -> Skill:
    return tuple((number, tuple(targets)) for number, targets in json.loads(candidate["skill"]))


class _Gepa:
    """Its adapter, sampler, proposer and logger. Its minibatch is the proposal's own targets."""

    propose_new_texts = None

    def __init__(self, world: World) -> None:
        self.world, self.night = world, Outcome([(0, 0)])
        self.scores: dict[Skill, float] = {}

    def evaluate(self, batch, candidate, capture_traces=False):
        skill = _skill_in(candidate)
        scores = [float(self.world.passes(skill, case)) for case in batch]
        if batch[0] in self.world.validation:
            if self.scores and fmean(scores) > max(self.scores.values()):
                self.night.promote(self.world, skill, self.world.calls)
            self.scores[skill] = fmean(scores)
        return EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"skill": [{"passed": score} for score in eval_batch.scores]}

    def sample_tasks(self, state, candidate_selector, batch_sampler, trainset):
        position = candidate_selector.select_candidate_idx(state)
        parent = state.program_candidates[position]
        targets = list(self.world.propose(_skill_in(parent), self.night.candidates)[1])
        return [ProposalTask(position, parent, targets, trainset.fetch(targets))]

    def propose(self, candidate, reflective_dataset, components_to_update):
        return {"skill": json.dumps(_proposal(self.world, self.night, _skill_in(candidate)))}

    def log(self, message):
        pass


def _gepa(world: World, selection: str) -> Outcome:
    parts = _Gepa(world)
    result = gepa.optimize(
        {"skill": "[]"},
        list(world.train),
        list(world.validation),
        adapter=parts,
        custom_candidate_proposer=parts.propose,
        sampling_strategy=parts,
        candidate_selection_strategy=selection,
        stop_callbacks=lambda state: _left(world) < PROPOSAL_CALLS + 6 + len(world.validation),
        logger=parts,
        seed=world.seed,
    )
    night, best = parts.night, _skill_in(result.best_candidate)
    assert night.curve[-1][1] == world.truth(best) - world.truth(())
    night.calls, night.shipped = world.calls, bool(best)
    return night


def gepa_default(world: World) -> Outcome:
    return _gepa(world, "pareto")


def gepa_greedy(world: World) -> Outcome:
    return _gepa(world, "current_best")
