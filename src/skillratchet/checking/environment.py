"""The variables that may change what an agent does, such as the one that names its model.

An unknown variable counts, since starting a check again costs less than a wrong verdict.
"""

import os
import re
from pathlib import Path

from skillratchet.skill.credentials import settings_near
from skillratchet.skill.secret_values import is_named_secret
from skillratchet.skill.secrets import redacted

_TERMINAL = re.compile(
    r"_|_P9K.*|__CF.*|(?:OLD)?PWD|SHLVL|SHELL|(?:MAN|INFO|F)?PATH|PS\d|PROMPT_COMMAND|HIST[A-Z]+"
    r"|COLUMNS|LINES|TERM(?:INAL|INATOR|INFO|CAP)?(?:_.*)?|(?:NO_|FORCE_|CLI)COLOR|COLOR(?:TERM|FGBG)"
    r"|LS_?COLORS|LESS.*|PAGER|EDITOR|VISUAL|BROWSER|(?:WAYLAND_)?DISPLAY|XAUTHORITY|WINDOW(?:ID)?"
    r"|STY|TMUX.*|ZELLIJ.*|ZDOTDIR|TMPDIR|TE?MP|LANG|LC_.*|MOTD_SHOWN|SECURITYSESSIONID|VIRTUAL_ENV.*"
    r"|(?:SSH|GPG|XDG|XPC|DBUS|DESKTOP|GNOME|KONSOLE|VTE|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|WARP"
    r"|WT|WSL|VSCODE|CURSOR|GIT|DIRENV|STARSHIP|ATUIN|_*MISE|FNM|NVM|_?CONDA|UV|PRE_COMMIT)_.*"
    r"|.*_(?:PID|TTY|SOCK|SESSION|SESSION_ID)|CLAUDECODE|CLAUDE_CODE_(?:ENTRYPOINT|SSE_PORT)"
)
_CI_RUN = re.compile(
    r"CI|HOSTNAME|INVOCATION_ID|JOURNAL_STREAM|TRACEPARENT|Image(?:OS|Version)|PYTEST_CURRENT_TEST"
    r"|(?:CI|GITHUB|RUNNER|ACTIONS|GITLAB|CIRCLE|BUILDKITE|BITBUCKET|TRAVIS|JENKINS|BUILD)_.*"
    r"|SYSTEM_(?:JOB|PLAN|TASK|TIMELINE|PHASE|STAGE).*|ACTION_FOLDER|INPUT_.*"
    r"|JOB_(?:ID|URL)|EXECUTOR_NUMBER|NODE_NAME|AGENT_(?:ID|NAME|MACHINENAME)|RUN_\w*DISPLAY_URL"
)
_ACCESS = re.compile(
    r"(?i)(?:.*_)?(?:API_?KEY|TOKEN|SECRET|PASSWORD|PROXY)|.*CREDENTIAL_EXPIRATION"
)
"""What is mended after an outage. A key is told by its name too, as the bad one may be empty."""


def agent_environment(folders: list[Path]) -> list[str]:
    """This process's variables, and those in the `.env` files near the folders."""
    settings = [*sorted(os.environ.items()), *(s for f in folders for s in settings_near(f))]
    return [
        os.fsencode(f"{name}={redacted(value, known=())}").hex()
        for name, value in settings
        if _matters(name, value)
    ]


def _matters(name: str, value: str) -> bool:
    if _ACCESS.fullmatch(name) or is_named_secret(name, value):
        return False
    return "MODEL" in name.upper() or not (_TERMINAL.fullmatch(name) or _CI_RUN.fullmatch(name))
