"""Confining programs: `Hiding` keeps the answers from them, and `Sandbox` nearly everything."""

from skillratchet.evaluation.sandbox.bubblewrap import Sandbox
from skillratchet.evaluation.sandbox.hiding import Hiding

__all__ = ["Hiding", "Sandbox"]
