"""The public interface for plug-ins, which add a kind of agent or grader.

Subclass `Agent` or `Grader`, and name the class in the entry point group `skillratchet.agents` or
`skillratchet.graders`. The entry point's name is the `kind` that an objective gives.
"""

from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.transcript import Message, ToolCall, Transcript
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
    "Message",
    "Settings",
    "ToolCall",
    "Transcript",
    "Work",
]
