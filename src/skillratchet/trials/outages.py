"""Results that say nothing about an edit: outages, and runs with no signal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, count
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.trials.arms import TrialPair
from skillratchet.trials.graders.actions import calls_for, is_routing

TRIES = 3
"""How often a candidate may break the agent while its parent runs."""
_NOT_THE_SKILL = "which says nothing about the skill. Mend that and run the same command again."

Silence = Literal["nothing_passed", "skill_not_loaded"]
PAIRS_TO_TELL = 20
"""How many such pairs end a night, if the experiment has never seen anything else."""
NO_SIGNAL = "the whole run said nothing about the edit"
"""The error of an entry that takes such a call back."""
_CAUSES: dict[Silence, str] = {
    "nothing_passed": (
        "Nothing that needs the skill passed in {}. Check the grader, and that the agent can do "
        "the task"
    ),
    "skill_not_loaded": (
        "The agent never loaded the skill in {}. Check its description, and that the cases call "
        "for it"
    ),
}


class OutageError(Exception):
    """More calls failed, after their retries, than the objective tolerates."""

    def __init__(self, gaps: list[TrialPair], pairs: Sequence[TrialPair] = ()) -> None:
        """`pairs` are all that were run until then. None are given if the agent itself is dead."""
        super().__init__()
        self.gaps, self.pairs = gaps, pairs

    @property
    def details(self) -> dict[str, object]:
        """A refusal's fields. `sides` are those that had no verdict on the first such case."""
        first = self.gaps[0]
        named = zip(("old", "new")[-len(first.trials) :], first.trials, strict=True)
        sides = [side for side, trial in named if trial.passed is None]
        return {"case_id": first.case.id, "crashed": shows_a_broken_agent(first), "sides": sides}

    def refusal(self) -> Refusal:
        first = self.gaps[0]
        error = next(trial.error for trial in first.trials if trial.passed is None)
        return Refusal(
            "agent_unavailable",
            f"No verdict could be had for case {first.case.id} ({error}).",
            "That is no evidence about any edit. Mend it and run the same command again; finished "
            "calls are kept. If the mend changes the objective or a frozen script, start a "
            "successor with `init --from`.",
            **self.details,
        )


def shows_a_broken_agent(pair: TrialPair) -> bool:
    """A crash is left without a verdict only if the agent answered nothing after it."""
    sides = zip(reversed(pair.trials), reversed(pair.remarks), strict=False)
    return any(trial.passed is None and remarks.crashed for trial, remarks in sides)


def outage_refusal(outage: OutageError, agent: NamedAgent, advice: str | None = None) -> Refusal:
    """One line on why there was no verdict, and the fix, for a command with no objective.

    `advice` stands in for the usual, where the agent broke and it was not for want of a key.
    """
    first = outage.gaps[0]
    trial, facts = next(
        s for s in zip(first.trials, first.remarks, strict=True) if s[0].passed is None
    )
    error = clip(" ".join(str(trial.error).split()), 500)
    broke = f"broke on case {clip(first.case.id)} ({error})"
    if client := clients().get(facts.rejected_key or ""):
        cause = f"{client.name} is not logged in, or its key is wrong ({error})"
        message = f"{cause}. {client.login_advice}."
    elif facts.answered and facts.rejected_key:
        message = f"The judge's key was turned down ({error}). Check it, or name another --judge."
    elif facts.unknown_model:
        whose = "The judge's" if facts.answered else "The agent's"
        message = f"{whose} model was not found ({error}). Check its name and the server's address."
    elif facts.answered:
        message = f"Grading {broke}, {_NOT_THE_SKILL}"
    elif facts.rejected_key and isinstance(agent.settings, EndpointAgent):
        message = f"{agent.name} turned the key down ({error}). Check {agent.settings.api_key_env}."
    else:
        message = f"The agent {broke}, {advice or _NOT_THE_SKILL}"
    return Refusal("agent_unavailable", message, **outage.details)


@dataclass(frozen=True, kw_only=True)
class Signal:
    """What the experiment had seen before a measurement began.

    If nothing passes, or the agent never loads the skill, that is far more often a fault in the
    set-up than in the edit. So no idea is rejected on such results.
    """

    skill: str
    has_passed: bool
    has_loaded: bool
    counts_scores: bool = False
    """Whether partial credit is signal too, since the objective is not about passing."""
    tunes_description: bool = False
    """Then a skill that is never loaded is the fault to mend, and an edit that leaves it fails."""

    def so_far(self, pairs: Sequence[TrialPair]) -> Silence | None:
        """For part of a run. That starts with the hard cases, so earlier passes count too."""
        if self._is_about_loading(pairs):
            return None
        if self._is_unloaded(pairs):
            return "skill_not_loaded"
        return "nothing_passed" if not self.has_passed and self.all_fail(pairs) else None

    def in_all(self, pairs: Sequence[TrialPair]) -> Silence | None:
        if self._is_about_loading(pairs):
            return None
        return self.so_far(pairs) or ("nothing_passed" if self.all_fail(pairs) else None)

    def new_in(self, pairs: Sequence[TrialPair]) -> Silence | None:
        """As `so_far`, but only if the experiment has never seen what is missing."""
        return silence if self.is_new(silence := self.so_far(pairs)) else None

    def is_new(self, silence: Silence | None) -> bool:
        """Whether the experiment has never seen what is missing."""
        seen = self.has_loaded if silence == "skill_not_loaded" else self.has_passed
        return silence is not None and not seen

    def _is_about_loading(self, pairs: Sequence[TrialPair]) -> bool:
        return self.tunes_description and all(p.routing_known and is_routing(p.case) for p in pairs)

    def all_fail(self, pairs: Sequence[TrialPair]) -> bool:
        # Leaving the skill alone is what any agent does when it is broken.
        telling = [
            pair
            for pair in pairs
            if pair.case.should_trigger is not False
            or not all(remarks.passed_unaided for remarks in pair.remarks)
        ]
        return bool(telling) and not any(
            trial.passed or (self.counts_scores and trial.values.get("score"))
            for pair in telling
            for trial in pair.trials
        )

    def _is_unloaded(self, pairs: Sequence[TrialPair]) -> bool:
        if any(remarks.loaded_skill for pair in pairs for remarks in pair.remarks):
            return False
        # Once loading is known to work, a case about loading is evidence whichever way it goes.
        telling = [
            pair
            for pair in pairs
            if calls_for(pair.case, self.skill) and not (self.has_loaded and is_routing(pair.case))
        ]
        return bool(telling) and all(
            remarks.loaded_skill is False for pair in telling for remarks in pair.remarks
        )


def described(silence: Silence, pairs: Sequence[TrialPair]) -> str:
    return _CAUSES[silence].format(count(sum(len(pair.trials) for pair in pairs), "trial")) + "."
