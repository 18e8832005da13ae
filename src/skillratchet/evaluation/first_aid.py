"""One line that names why an agent gave no verdict, and the fix, for commands with no objective."""

from skillratchet.contracts.errors import Refusal, clip
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.evaluation.outages import OutageError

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
