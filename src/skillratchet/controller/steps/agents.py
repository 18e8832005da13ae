"""The flags that say who makes a next step's calls, as far as the objective tells."""

from skillratchet.contracts.evaluation import (
    Agent,
    ClientAgent,
    EndpointAgent,
    JudgeGrader,
    PairwiseGrader,
)
from skillratchet.contracts.objective import Objective
from skillratchet.formats.shell import Word

SANDBOX_FLAGS = {"answers": [], "bubblewrap": ["--sandbox"], "none": ["--no-sandbox"]}
_JOBS = 4


def flag_for(agent: Agent | None) -> str | None:
    """Its name in a flag, such as `claude:opus`. Any agent but a model needs a file."""
    if not isinstance(agent, ClientAgent | EndpointAgent):
        return None
    return f"{agent.kind}:{agent.model}" if agent.model else agent.kind


def exact_flag_for(agent: Agent | None) -> str | None:
    """The same, unless that name would lose a setting. `start` sets `stop_after_turns` itself."""
    settings = agent.model_dump(exclude_defaults=True) if agent else {}
    return flag_for(agent) if settings.keys() <= {"kind", "model", "stop_after_turns"} else None


def judge_of(objective: Objective) -> Agent | None:
    grader = objective.evaluation.grader if objective.evaluation else None
    if isinstance(grader, PairwiseGrader):
        return grader.judges[0]
    return grader.judge if isinstance(grader, JudgeGrader) else None


def proposer_of(objective: Objective) -> str | None:
    """The agent's model, or else the judge's. `openai:MODEL` goes to the agent's endpoint."""
    agent = objective.evaluation.agent if objective.evaluation else None
    return flag_for(agent) or exact_flag_for(judge_of(objective))


def jobs_for(objective: Objective) -> list[Word]:
    """A model takes several calls at a time. A user's own agent may not."""
    evaluation = objective.evaluation
    return ["--jobs", _JOBS] if evaluation and flag_for(evaluation.agent) else []
