"""A trial under a pairwise grader: its verdict, with each judge's vote as a criterion."""

from collections.abc import Mapping, Sequence
from itertools import product

from skillratchet.audit.trials.stored import ARMS, StoredTrial
from skillratchet.contracts.calls import Criterion, Reply
from skillratchet.contracts.evaluation import Evaluation, PairwiseGrader
from skillratchet.contracts.shown import ShownTrial
from skillratchet.evaluation.graders.pairwise import SWAPPED, Preference, preference_in
from skillratchet.evaluation.keeping import grade_in
from skillratchet.evaluation.length_control import LENGTH
from skillratchet.evaluation.preference import agreed, dispute_id
from skillratchet.evaluation.trials import seeded_coin
from skillratchet.formats.model_output import object_in
from skillratchet.importers.interface import text_of

_CRITERION = "no worse than the other output"
_ALONE = "A pairwise grader needs two outputs, and this trial has no other."
_CUT_DOWN = "The much longer reply won at first. These votes are on it cut to the other's length."


def compared(
    trial: ShownTrial,
    own: StoredTrial,
    pair: Sequence[StoredTrial],
    evaluation: Evaluation,
    rulings: Mapping[str, Preference],
) -> ShownTrial:
    """`own` has no fault of its own. As in the run, it passes unless it lost to the other."""
    assert isinstance(evaluation.grader, PairwiseGrader)
    agent = own.answer.agent_fingerprint
    others = [t for t in pair if t.arm != own.arm and t.answer.agent_fingerprint == agent]
    if not others:
        return trial.model_copy(update={"error": _ALONE})
    # Transfer runs share a purpose, so one baseline can have met several best versions.
    other = others[-1]
    if verdict := other.verdict():
        fault = "got no verdict" if verdict.failed else "failed before any judge was asked"
        return _passed(trial, f"The other output {fault}.")
    sides = sorted([own, other], key=lambda side: ARMS.index(side.arm))
    keys = [side.answer.key for side in sides]
    loss: Preference = "b" if sides[0] is own else "a"
    voters = list(product(range(len(evaluation.grader.judges)), (1, -1)))
    again = {voter: own.graded_in(keys, *voter, LENGTH) for voter in voters}
    is_cut = any(again.values())
    ballots = again if is_cut else {voter: own.graded_in(keys, *voter) for voter in voters}
    if not any(ballots.values()) and (own.graded_in(keys, "identical") or _are_alike(own, other)):
        return _passed(trial, "The two outputs are identical, so no judge was asked.")
    votes, criteria = set[Preference](), []
    for (judge, step), call in ballots.items():
        if call is None:
            return trial
        if (reply := call.reply).error:
            return trial.model_copy(update={"error": f"A judge gave no verdict: {reply.error}"})
        said = preference_in(grade_in(reply), reply.output)
        votes.add(vote := said if step == 1 else SWAPPED[said])
        letter = "a" if (loss == "b") == (step == 1) else "b"
        text = f"{_CRITERION} (judge {judge + 1}, with this one as {letter})"
        criteria.append(Criterion(text=text, met=vote != loss, reason=_reason(reply, said)))
    winner, notes = agreed(votes), [_CUT_DOWN] if is_cut else []
    if len(votes) > 1 and not is_cut:
        winner, notes = _settled(keys, evaluation, rulings)
    verdict_of_all = {"passed": winner != loss, "criteria": criteria, "error": None}
    return trial.model_copy(update={**verdict_of_all, "notes": [*trial.notes, *notes]})


def _passed(trial: ShownTrial, reason: str) -> ShownTrial:
    criteria = [Criterion(text=_CRITERION, met=True, reason=reason)]
    return trial.model_copy(update={"passed": True, "criteria": criteria, "error": None})


def _are_alike(*sides: StoredTrial) -> bool:
    one, other = (
        (reply.output, reply.tool_calls, reply.files) for reply in (s.answer.reply for s in sides)
    )
    return one == other


def _reason(reply: Reply, said: Preference) -> str:
    evidence = reply.feedback or text_of(object_in(reply.output).get("evidence"))
    return f"{'It is a tie' if said == 'tie' else f'It prefers {said}'}. {evidence}".strip()


def _settled(
    keys: list[str], evaluation: Evaluation, rulings: Mapping[str, Preference]
) -> tuple[Preference, list[str]]:
    name = dispute_id(keys)
    if (ruling := rulings.get(name)) is None:
        return "tie", [f"The votes disagree. With no ruling on dispute {name}, that is a tie."]
    winner = ruling if seeded_coin(evaluation.seed, "shown", keys) else SWAPPED[ruling]
    return winner, [f"The votes disagree, and a person's ruling on dispute {name} settled it."]
