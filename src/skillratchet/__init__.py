"""Promote edits to an Agent Skill only when paired evidence supports them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.version import TOOL_VERSION

if TYPE_CHECKING:
    from skillratchet.api.checking import check
    from skillratchet.api.experiment import Experiment
    from skillratchet.api.growing import grow_cases
    from skillratchet.api.overview import export, overview, table
    from skillratchet.api.planning import plan
    from skillratchet.api.release import lenses
    from skillratchet.api.splitting import split
    from skillratchet.api.starting.command import start
    from skillratchet.api.tools import compare, fingerprint, schema
    from skillratchet.api.verifying import questions, verify
    from skillratchet.api.viewing.command import view
    from skillratchet.contracts.calls import Listener, Options
    from skillratchet.contracts.runs import Selection

__version__ = TOOL_VERSION
__all__ = [
    "Experiment",
    "Listener",
    "Options",
    "Refusal",
    "Selection",
    "check",
    "compare",
    "export",
    "fingerprint",
    "grow_cases",
    "lenses",
    "overview",
    "plan",
    "questions",
    "schema",
    "split",
    "start",
    "table",
    "verify",
    "view",
]

_HOMES = {
    "Experiment": "api.experiment",
    "Listener": "contracts.calls",
    "Options": "contracts.calls",
    "Selection": "contracts.runs",
    "check": "api.checking",
    "compare": "api.tools",
    "export": "api.overview",
    "fingerprint": "api.tools",
    "grow_cases": "api.growing",
    "overview": "api.overview",
    "table": "api.overview",
    "plan": "api.planning",
    "schema": "api.tools",
    "split": "api.splitting",
    "start": "api.starting.command",
    "lenses": "api.release",
    "questions": "api.verifying",
    "verify": "api.verifying",
    "view": "api.viewing.command",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
