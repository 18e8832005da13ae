"""All that a package needs to add a kind of agent or grader. These names are public.

Subclass `Agent` or `Grader`, and name the class in the entry point group `skillratchet.agents` or
`skillratchet.graders`. The entry point's name is the `kind` that an objective gives.
"""

from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Agent as AgentSettings
from skillratchet.contracts.evaluation import Settings
from skillratchet.trials.graders.grader import Grade, Grader, GradingCall, Work

__all__ = [
    "Agent",
    "AgentOutput",
    "AgentSettings",
    "AgentTask",
    "Case",
    "Grade",
    "Grader",
    "GradingCall",
    "Settings",
    "Work",
]
