"""The peers, by their own code, and two plain rules. No step starts unless it is paid for."""

import json
from statistics import fmean

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.proposal_sampling import ProposalTask
from skillopt.evaluation.gate import evaluate_gate

from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import TARGETS, Skill, World
from skillratchet.stats.mcnemar import mcnemar

MIN_DELTA, ALPHA = 0.03, 0.05
_SCREEN_ROUNDS = 3


def _can_afford(world: World, calls: int) -> bool:
    """One more proposal, and these calls. Its diagnosis may overrun, in the peer's favour."""
    left = world.setting.calls - 2 * len(world.test) - world.calls
    return left >= world.setting.proposal_calls + calls


def _proposal(world: World, parent: Skill) -> Skill:
    edits = world.propose(world.failures(parent))
    world.calls += world.setting.proposal_calls
    return edits


def _score(world: World, skill: Skill) -> float:
    return fmean(world.passes(skill, case) for case in world.validation)


def _mcnemar_passes(world: World, parent: Skill, skill: Skill, cases: range) -> bool:
    changes = [world.passes(skill, case) - world.passes(parent, case) for case in cases]
    p_value = mcnemar(changes.count(1), changes.count(-1)).p_value("mid_p")
    return sum(changes) > MIN_DELTA * len(cases) and p_value <= ALPHA


def full_mcnemar(world: World) -> Outcome:
    night, best = Outcome(), ()
    while _can_afford(world, 2 * len(world.validation)):
        skill = best + _proposal(world, best)
        if _mcnemar_passes(world, best, skill, world.validation):
            night.promote(world, best := skill, world.calls)
    night.end(world, best).shipped &= _mcnemar_passes(world, (), best, world.test)
    return night


def score_rose(world: World) -> Outcome:
    """The screen of `one_at_a_time`, and then SkillOpt's rule: keep it if the score rose."""

    def is_screened_in(parent: Skill, edits: Skill) -> bool:
        named, lead = world.edits[edits[0]].targets, 0
        for number in range(1, _SCREEN_ROUNDS + 1):
            lead += sum(world.passes(parent + edits, c) - world.passes(parent, c) for c in named)
            if lead < number:
                return False
        return True

    night, best, bar = Outcome(), (), _score(world, ())
    while _can_afford(world, 2 * TARGETS * _SCREEN_ROUNDS + len(world.validation)):
        edits = _proposal(world, best)
        if is_screened_in(best, edits) and (score := _score(world, best + edits)) > bar:
            best, bar = best + edits, score
            night.promote(world, best, world.calls)
    return night.end(world, best)


def skillopt(world: World) -> Outcome:
    night, best, bar, step = Outcome(), (), _score(world, ()), 0
    while _can_afford(world, len(world.validation)):
        skill = best + _proposal(world, best)
        result = evaluate_gate(
            str(skill), _score(world, skill), str(best), bar, str(best), bar, step, len(world.edits)
        )
        if result.action != "reject":
            bar, step = result.best_score, result.best_step
            night.promote(world, best := skill, world.calls)
    return night.end(world, best)


def _skill_in(candidate: dict[str, str]) -> Skill:
    return tuple(json.loads(candidate["skill"]))


class _Gepa:
    """Its adapter, sampler, proposer and logger. Its minibatch is the proposal's own targets."""

    propose_new_texts = None

    def __init__(self, world: World) -> None:
        self.world, self.night, self.edits = world, Outcome(), ()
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
        world, position = self.world, candidate_selector.select_candidate_idx(state)
        parent = state.program_candidates[position]
        self.edits = world.propose(world.failures(_skill_in(parent)))
        targets = list(world.edits[self.edits[0]].targets or world.train[:TARGETS])
        return [ProposalTask(position, parent, targets, trainset.fetch(targets))]

    def propose(self, candidate, reflective_dataset, components_to_update):
        """GEPA does not ask, or pay, if the parent has passed its whole minibatch."""
        self.world.calls += self.world.setting.proposal_calls
        return {"skill": json.dumps(_skill_in(candidate) + self.edits)}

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
        stop_callbacks=lambda state: not _can_afford(world, 2 * TARGETS + len(world.validation)),
        logger=parts,
        seed=world.seed,
    )
    night, best = parts.night, _skill_in(result.best_candidate)
    assert night.gain == world.gain(best)
    return night.end(world, best)


def gepa_default(world: World) -> Outcome:
    return _gepa(world, "pareto")


def gepa_greedy(world: World) -> Outcome:
    return _gepa(world, "current_best")
