"""Telling an agent that has no key from one that crashed, by facts and not by what it said."""

import os
from collections.abc import Sequence

from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.evaluation import ClientAgent, EndpointAgent, Settings
from skillratchet.workspace.call_index import IndexedCall

_CLIENT_KEYS = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    "codex": ("CODEX_API_KEY", "OPENAI_API_KEY"),
}
_KEY_ENDINGS = ("_KEY", "_TOKEN", "_SECRET")
_NOT_AN_AGENTS = ("GITHUB_", "GH_", "ACTIONS_", "INPUT_")


def missing_key(check: PlannedCheck, calls: Sequence[IndexedCall]) -> str | None:
    """The empty variable of an agent or a judge that was called, and never once answered."""
    specs = [check.spec(side, check.cases[0], 1) for side in (0, 1)]
    agents = {("agent", spec.key.agent_fingerprint): spec.agent for spec in specs}
    for judge in (agent.settings for agent in check.suite.agents[1:]):
        for spec in specs:
            agents["judge", spec.key.for_grading("judge", judge).agent_fingerprint] = judge
    for called, agent in agents.items():
        own = [call for call in calls if (call.role, call.agent_fingerprint) == called]
        if own and all(call.failed for call in own) and (name := _empty_variable(agent)):
            return name
    return None


def _empty_variable(agent: Settings) -> str | None:
    """A user's own agent names none. But CI sets the variable of a withheld secret to nothing."""
    if isinstance(agent, EndpointAgent):
        return None if os.environ.get(agent.api_key_env) else agent.api_key_env
    if isinstance(agent, ClientAgent):
        names = _CLIENT_KEYS[agent.kind]
        return None if any(map(os.environ.get, names)) else names[0]
    empty = (name for name, value in sorted(os.environ.items()) if not value)
    keys = (name for name in empty if name.upper().endswith(_KEY_ENDINGS))
    return next((name for name in keys if not name.startswith(_NOT_AN_AGENTS)), None)
