"""A place to run the real clients where they can reach nothing but a scripted model.

It has a network with only loopback, an empty environment, a new home folder and dummy keys.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.clients.mock_api import Say, script, serving
from tests.support import CHECKOUT, missing, require, write

INSTALLED = Path(os.environ.get("SKILLRATCHET_TEST_CLIENTS", CHECKOUT / ".clients"), "node_modules")
CLIENTS = ("claude", "codex", "gemini", "opencode", "copilot")
KEY = "dummy-key"
_NEW_NETWORK = 0x40000000
_CODEX_CONFIG = """model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.scripted]
name = "Scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "model": {"name": "gemini-2.5-pro"},
}
# The packages of this platform work even where npm runs no install script.
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": ".bin/codex",
    "gemini": ".bin/gemini",
    "opencode": "opencode-linux-*/bin/opencode",
    "copilot": "@github/copilot-linux-*/copilot",
    "rg": "@openai/codex-linux-*/vendor/*/codex-path/rg",  # OpenCode would download it
}


def _opencode_config(url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "{env:SCRIPTED_KEY}"},
        "models": {name: {"cost": {"input": 1, "output": 2}} for name in ("usual", "other")},
    }
    return {"model": "scripted/usual", "provider": {"scripted": provider}}


@contextmanager
def _only_loopback():
    """Moves this thread, and so the threads and programs that it starts, to a new network."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(_NEW_NETWORK):
            missing(f"no network namespace can be made: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), _NEW_NETWORK) == 0


def _programs():
    clients = {name: min(INSTALLED.glob(path), default=None) for name, path in _PROGRAMS.items()}
    if not all(clients.values()):
        missing("The coding clients are not installed for the tests: run `make clients`")
    require("node", "ip", "bwrap")
    return {**clients, "node": shutil.which("node")}


def require_clients():
    """For a test that goes offline in another process, whose skip pytest would never see."""
    _programs()
    with _only_loopback():
        pass


@contextmanager
def offline(root, model=None):
    """Gives the API that the clients on PATH now talk to. HOME is `root / "home"`."""
    programs = _programs()
    for name in ("bin", "home", "tmp"):
        (root / name).mkdir(parents=True)
    for name, program in programs.items():
        (root / "bin" / name).symlink_to(program)
    with _only_loopback(), serving(model or script(Say("Done."))) as api:
        write(root / "home/.codex/config.toml", _CODEX_CONFIG.format(url=api.url))
        write(root / "home/.gemini/settings.json", _GEMINI_SETTINGS)
        write(root / "home/.config/opencode/opencode.json", _opencode_config(api.url))
        environment = {
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "PATH": f"{root / 'bin'}:{Path(sys.executable).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": KEY,
            "SCRIPTED_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "GOOGLE_GEMINI_BASE_URL": api.url,
            "GEMINI_API_KEY": KEY,
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{api.url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "gpt-4.1",
        }
        with (
            mock.patch.dict(os.environ, environment, clear=True),
            mock.patch.object(tempfile, "tempdir", environment["TMPDIR"]),
        ):
            yield api
