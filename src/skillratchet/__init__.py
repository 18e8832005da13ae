"""Promote edits to an Agent Skill only when paired evidence supports them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skillratchet.base.errors import Refusal
from skillratchet.base.version import TOOL_VERSION

if TYPE_CHECKING:
    from skillratchet.api.cases_api import add_cases, grow_cases
    from skillratchet.api.experiment import Experiment
    from skillratchet.api.release_api import lenses, questions, verify
    from skillratchet.api.report_api import export, overview, table, view
    from skillratchet.api.skill_api import check, portfolio, start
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
    "add_cases",
    "check",
    "compare",
    "export",
    "fingerprint",
    "grow_cases",
    "lenses",
    "overview",
    "plan",
    "portfolio",
    "questions",
    "schema",
    "split",
    "start",
    "table",
    "verify",
    "view",
]

_EXPORTS = {
    "api.experiment": ("Experiment",),
    "api.release_api": ("lenses", "questions", "verify"),
    "api.report_api": ("export", "overview", "table", "view"),
    "api.cases_api": ("add_cases", "grow_cases"),
    "api.skill_api": ("check", "portfolio", "start"),
    "api.tools_api": ("compare", "fingerprint", "plan", "schema", "split"),
    "contracts.calls": ("Listener", "Options"),
    "contracts.runs": ("Selection",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
