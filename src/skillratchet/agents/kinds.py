"""The kinds of agent. To add one, subclass `interface.Agent` in a new file and name it below."""

from skillratchet.agents.interface import Agent
from skillratchet.agents.registry import KindRegistry

AGENTS = KindRegistry[Agent](
    "agent",
    Agent,
    {
        "command": f"{__package__}.program:Program",
        "python": f"{__package__}.python_callable:PythonFunction",
        "openai": f"{__package__}.endpoint:ChatEndpoint",
        "claude": f"{__package__}.clients.claude.claude_code:ClaudeCode",
        "codex": f"{__package__}.clients.codex.codex_exec:Codex",
    },
    entry_points="skillratchet.agents",
    internal={
        "(exit status)": f"{__package__}.exit_status:StatusProgram",
        "(suite)": f"{__package__}.program:OwnEvaluator",
    },
)
