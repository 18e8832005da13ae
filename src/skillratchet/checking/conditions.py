"""All that a trial's result depends on, besides the skill, as far as it can be seen for free."""

import os
import re
import shutil
from pathlib import Path

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.evaluation import ClientAgent, Settings
from skillratchet.contracts.version import TOOL_VERSION
from skillratchet.evaluation.commands import resolved
from skillratchet.evaluation.companions import companions_of
from skillratchet.evaluation.freezing import freeze
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import Arm

_PROVIDER_VARIABLE = re.compile(
    r"(OPENAI|ANTHROPIC)_\w*(URL|MODEL)|CLAUDE_CODE_(USE_\w+|\w+_(MODEL|TOKENS|LEVEL))"
    r"|MAX_THINKING_TOKENS|CLAUDE_CONFIG_DIR|CODEX_HOME"
)
_CLIENT_SETTINGS = {
    "claude": ("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
    "codex": ("CODEX_HOME", "~/.codex", "*config.toml"),
}


def conditions_of(suite: EvalSuite, arms: list[Arm]) -> dict[str, str]:
    """A hash of each, under its name in messages."""
    frozen, evaluation, guest = freeze(suite, suite.folder), suite.evaluation, arms[0].guest
    own = set(suite.agents[0].scripts(suite.folder))
    tested = [
        (evaluation.agent_or_suite, suite.folder),
        *([(guest.settings, guest.base)] if guest else []),
    ]
    grading = [(agent.settings, suite.folder) for agent in suite.agents[1:]]
    clients = [(a, base) for a, base in (*tested, *grading) if isinstance(a, ClientAgent)]
    parts = {
        "the cases": frozen.cases,
        "the agent": [
            [[agent.identity(), _files_read_by(agent, base)] for agent, base in tested],
            guest and guest.scripts,
            {name: value for name, value in frozen.files.items() if name in own},
        ],
        "the grader": [
            evaluation.grader and evaluation.grader.identity(),
            [files for each in grading if (files := _files_read_by(*each))],
        ],
        "a script or a sibling skill": {n: v for n, v in frozen.files.items() if n not in own},
        "the time-out or the sandbox": [evaluation.timeout_s, evaluation.sandbox],
        "the installed client": sorted({_installation(*each) for each in clients}),
        "the provider's settings": [
            {n: ascii(v) for n, v in os.environ.items() if _PROVIDER_VARIABLE.fullmatch(n)},
            sorted({digest for client, _ in clients for digest in _client_settings(client)}),
        ],
        "this program's version": TOOL_VERSION,
    }
    return {name: sha256(canonical(value)) for name, value in parts.items()}


def _files_read_by(agent: Settings, base: Path) -> list[str]:
    return [sha256((base / name).read_bytes()) for name in companions_of(agent, base)]


def _installation(client: ClientAgent, base: Path) -> str:
    """It differs after an upgrade."""
    program = shutil.which(resolved(client.command or [client.kind], base)[0])
    return f"{os.stat(program).st_size} {os.stat(program).st_mtime_ns}" if program else ""


def _client_settings(client: ClientAgent) -> list[str]:
    """They may choose the model, and a client does not always report which one it used."""
    variable, usual, pattern = _CLIENT_SETTINGS[client.kind]
    folder = Path(os.environ.get(variable) or os.path.expanduser(usual))
    return [sha256(path.read_bytes()) for path in folder.glob(pattern) if path.is_file()]
