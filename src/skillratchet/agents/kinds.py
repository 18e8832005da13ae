"""The kinds of agent.

To add one, subclass `interface.Agent` in a new file and name it below. A coding client is
registered in `contracts.clients` instead.
"""

from skillratchet.agents.interface import Agent
from skillratchet.agents.registry import KindRegistry
from skillratchet.contracts.clients import clients

AGENTS = KindRegistry[Agent](
    "agent",
    Agent,
    {
        "command": f"{__package__}.program:Program",
        "python": f"{__package__}.python_callable:PythonFunction",
        "openai": f"{__package__}.endpoint:ChatEndpoint",
        **{name: spec.agent for name, spec in clients().items()},
    },
    entry_points="skillratchet.agents",
    internal={
        "(exit status)": f"{__package__}.exit_status:StatusProgram",
        "(promptfoo)": f"{__package__}.promptfoo:PromptfooProgram",
        "(suite)": f"{__package__}.program:OwnEvaluator",
    },
)
