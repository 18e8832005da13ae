"""What `check --workspace` means: a folder for the cache, or an experiment to be kept honest."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from skillratchet.checking.cache import FOLDER, CheckCache, default_root, open_cache
from skillratchet.checking.comparisons import Comparison
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.controller.looks import record_shown_cases
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.rules.matching import CaseIndex
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True)
class Places:
    cache: Path
    is_shared: bool
    """Whether other repositories' skills use the same cache."""
    experiment: Workspace | None = None

    @staticmethod
    def of(workspace: Path | None) -> "Places":
        if workspace is None:
            return Places(default_root(), is_shared=True)
        if (workspace / ledger.FILE).is_file():
            return Places(default_root(), is_shared=True, experiment=Workspace(workspace))
        return Places(workspace, is_shared=False)

    def apart_from(self, comparison: Comparison) -> Comparison:
        if self.cache.resolve().is_relative_to(comparison.folder.resolve()):
            raise Refusal(
                "overlapping_roots",
                f"The cache {self.cache} is inside the skill {comparison.folder}, so it would "
                "become part of it. Give --workspace a folder outside.",
            )
        return comparison

    def sealed_cases(self) -> list[CaseEntry]:
        return self.experiment.registry.test.cases if self.experiment else []

    def hidden_from(self, suite: EvalSuite) -> EvalSuite:
        suite = suite.hiding(self.cache / FOLDER)
        return suite.hiding(self.experiment.root) if self.experiment else suite

    def cache_for(self, check: PlannedCheck, *, fresh: bool) -> AbstractContextManager[CheckCache]:
        skill = str(check.folder.resolve()) if self.is_shared else check.name
        return open_cache(self.cache, skill, check.suite, check.arms, fresh=fresh)

    def record_look(self, check: PlannedCheck) -> list[Notice]:
        """A check shows how each case went, and the experiment's audit must be able to say so."""
        if self.experiment is None:
            return []
        index = CaseIndex(self.experiment.registry.validation)
        seen = [entry.id for case in check.cases if (entry := index.find(case.entry()))]
        return (
            record_shown_cases(self.experiment, "check", seen, fingerprint=check.fingerprint)
            if seen
            else []
        )
