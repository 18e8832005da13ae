"""Outages: telling an agent that is down from a trial that failed, and naming the fix."""

from collections.abc import Sequence

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.trials.arms import TrialPair

TRIES = 3
"""How often a candidate may break the agent while its parent runs."""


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


_LOGINS = {
    "claude": "Run `claude` and type /login, or set ANTHROPIC_API_KEY",
    "codex": "Run `codex login`, or set CODEX_API_KEY or the `env_key` of your own provider",
}
_NOT_ACCEPTED = "'s key or login was not accepted"
_OF_A_GRADER = "grader: "
_NOT_THE_SKILL = "which says nothing about the skill. Mend that and run the same command again."


def outage_refusal(outage: OutageError, agent: NamedAgent, advice: str | None = None) -> Refusal:
    """`advice` stands in for the usual, where the agent broke and it was not for want of a key."""
    first = outage.gaps[0]
    said = next(str(trial.error) for trial in first.trials if trial.passed is None)
    error = clip(" ".join(said.split()), 500).removeprefix(_OF_A_GRADER)
    is_grading = said.startswith(_OF_A_GRADER)
    client = next((name for name in _LOGINS if error.startswith(name + _NOT_ACCEPTED)), None)
    broke = f"broke on case {clip(first.case.id)} ({error})"
    if client:
        detail = error.removeprefix(client + _NOT_ACCEPTED).strip(": ")
        message = f"{client} is not logged in, or its key is wrong: {detail}. {_LOGINS[client]}."
    elif is_grading and "HTTP 401" in error:
        message = f"The judge's key was turned down ({error}). Check it, or name another --judge."
    elif error.startswith("HTTP 404"):
        whose = "The judge's" if is_grading else "The agent's"
        message = f"{whose} model was not found ({error}). Check its name and the server's address."
    elif is_grading:
        message = f"Grading {broke}, {_NOT_THE_SKILL}"
    elif isinstance(agent.settings, EndpointAgent) and "HTTP 401" in error:
        message = f"{agent.name} turned the key down ({error}). Check {agent.settings.api_key_env}."
    else:
        message = f"The agent {broke}, {advice or _NOT_THE_SKILL}"
    return Refusal("agent_unavailable", message, **outage.details)
