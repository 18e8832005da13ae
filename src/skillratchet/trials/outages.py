"""Outages: telling an agent that is down from a trial that failed, and naming the fix."""

from collections.abc import Sequence

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.trials.arms import TrialPair

TRIES = 3
"""How often a candidate may break the agent while its parent runs."""
_NOT_THE_SKILL = "which says nothing about the skill. Mend that and run the same command again."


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
