"""Promote edits to an Agent Skill only when paired evidence supports them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skillratchet.base.errors import Refusal
from skillratchet.base.version import TOOL_VERSION

if TYPE_CHECKING:
    from skillratchet.api.experiment import Experiment
    from skillratchet.api.release_api import lenses, questions, verify
    from skillratchet.api.report_api import export, overview, table, view
    from skillratchet.api.skill_api import check, grow_cases, start
    from skillratchet.api.tools_api import compare, fingerprint, plan, schema, split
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
    "check": "api.skill_api",
    "compare": "api.tools_api",
    "export": "api.report_api",
    "fingerprint": "api.tools_api",
    "grow_cases": "api.skill_api",
    "overview": "api.report_api",
    "table": "api.report_api",
    "plan": "api.tools_api",
    "schema": "api.tools_api",
    "split": "api.tools_api",
    "start": "api.skill_api",
    "lenses": "api.release_api",
    "questions": "api.release_api",
    "verify": "api.release_api",
    "view": "api.report_api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
