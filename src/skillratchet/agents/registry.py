"""The registry of kinds: the built-in class for each `kind`, or a plug-in's entry point."""

import difflib
import inspect
import pkgutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, get_type_hints

from skillratchet.base.errors import Refusal
from skillratchet.base.model import parse
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import Settings

T = TypeVar("T")


class Configurable(Protocol):
    """Made from its part of the objective, which is checked against the type of `settings`."""

    settings: Settings

    def __init__(self, settings: Any) -> None:
        self.settings = settings


@dataclass(frozen=True)
class KindRegistry(Generic[T]):
    noun: str
    protocol: Any
    built_in: dict[str, str]
    """Each kind's class, as `module:Class`. It is imported on first use."""
    entry_points: str | None = None
    """The group in which other packages name their kinds. They cannot replace a built-in one."""
    internal: dict[str, str] = field(default_factory=dict)
    """Built-in kinds that no objective names."""

    def load(self, kind: str) -> type[T]:
        target = self.built_in.get(kind) or self.internal.get(kind) or self._plugin(kind)
        try:
            found: type[T] = pkgutil.resolve_name(target)
        except Exception as error:  # importing a plug-in runs its code
            cause = f"{type(error).__name__}: {clip(str(error))}"
            raise self._unusable(kind, f"{target} could not be loaded ({cause})") from None
        if not isinstance(found, type) or self.protocol not in found.__mro__:
            raise self._unusable(kind, f"{target} is not a subclass of {self.protocol.__name__}")
        if lacking := sorted(getattr(found, "__abstractmethods__", ())):
            raise self._unusable(kind, f"{target} does not define `{lacking[0]}`")
        return found

    def create(self, settings: Settings) -> T:
        kind: Any = self.load(settings.kind)
        model = get_type_hints(kind)["settings"]
        if type(settings) is not model:
            source = f"The {settings.kind} {self.noun}"
            settings = parse(model, settings.to_json(), source, "invalid_objective")
        created: T = kind(settings)
        return created

    def plugin_code(self, kind: str) -> dict[str, bytes]:
        """The file that defines a plug-in's class, under a name for messages. None if built in."""
        if kind in self.built_in or kind in self.internal:
            return {}
        source = Path(inspect.getfile(self.load(kind))).read_bytes()
        return {f"The plug-in for the {kind} {self.noun}": source}

    def _plugin(self, kind: str) -> str:
        from importlib.metadata import entry_points  # slow to load, and seldom needed

        points = entry_points(group=self.entry_points) if self.entry_points else ()
        plugins = sorted({(point.name, point.value) for point in points})
        targets = [target for name, target in plugins if name == kind]
        if len(targets) > 1:
            raise self._unusable(kind, f"both {targets[0]} and {targets[1]} claim that name")
        if targets:
            return targets[0]
        known = [*self.built_in, *(name for name, _ in plugins)]
        close = difflib.get_close_matches(kind.lower(), known, n=1)
        mend = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(known)}."
        if self.entry_points:
            mend += " If a plug-in provides it, install that beside skillratchet."
        raise Refusal("invalid_objective", f"There is no {self.noun} {clip(kind)!r}. {mend}")

    def _unusable(self, kind: str, cause: str) -> Refusal:
        return Refusal("invalid_objective", f"The {kind} {self.noun} cannot be used: {cause}.")
