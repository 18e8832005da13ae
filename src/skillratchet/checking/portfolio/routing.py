"""Who takes whose prompts, from the skills that the agent used in the trials with a skill."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skillratchet.checking.portfolio.worth import Obstacle
from skillratchet.contracts.cases import Case
from skillratchet.contracts.portfolios import Collision
from skillratchet.trials.graders.actions import calls_for


@dataclass(frozen=True)
class Choice:
    """The skills that the agent used in one trial."""

    case: Case
    owner: str | None
    """The skill that the prompt is meant for. None for a near miss that names no other."""
    used: Sequence[str]

    @staticmethod
    def of(case: Case, skill: str, used: Sequence[str]) -> "Choice":
        """`skill` is the one whose case it is."""
        return Choice(case, skill if calls_for(case, skill) else case.expected_skill, used)

    @property
    def takers(self) -> Sequence[str]:
        """A skill that is used beside the owner takes nothing from it."""
        return () if self.owner is None or self.owner in self.used else self.used


def obstacle_in(choices: Iterable[Choice], skill: str) -> Obstacle | None:
    own = [choice for choice in choices if choice.owner == skill]
    loads = sum(skill in choice.used for choice in own)
    if 2 * loads < len(own):
        return "rarely_loaded"
    return "prompts_taken" if any(choice.takers for choice in own) else None


def collisions_in(choices: Iterable[Choice]) -> list[Collision]:
    """Those with the most cases come first."""
    taken: dict[tuple[str, str], list[str]] = defaultdict(list)
    for choice in choices:
        for taker in dict.fromkeys(choice.takers):
            taken[str(choice.owner), taker].append(choice.case.id)
    found = [
        Collision(skill=skill, taken_by=taker, cases=list(dict.fromkeys(ids)), trials=len(ids))
        for (skill, taker), ids in sorted(taken.items())
    ]
    return sorted(found, key=lambda each: -len(each.cases))
