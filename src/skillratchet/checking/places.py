"""Where a check keeps its cache, and which experiments it must keep honest."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.checking.cache import FOLDER, CheckCache, open_cache
from skillratchet.checking.resuming import identity_of
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.controller.looks import record_shown_cases
from skillratchet.evaluation.answer_places import Project
from skillratchet.evaluation.attachments import installed_name
from skillratchet.evaluation.jobs import temporary_folder
from skillratchet.rules.matching import CaseIndex
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.user_cache import cache_root


@dataclass(frozen=True)
class Places:
    cache: Path
    is_shared: bool
    """Whether other repositories' skills use the same cache."""
    named: Workspace | None = None
    around: Project = field(default_factory=Project)

    @staticmethod
    def of(workspace: Path | None) -> "Places":
        """`--workspace` is an experiment, or else a folder for the cache."""
        if workspace is None:
            return Places(cache_root(), is_shared=True)
        if (workspace / ledger.FILE).is_file():
            return Places(cache_root(), is_shared=True, named=Workspace(workspace))
        return Places(workspace, is_shared=False)

    def require_outside(self, skill: Path) -> None:
        if self.cache.resolve().is_relative_to(skill.resolve()):
            raise Refusal(
                "overlapping_roots",
                f"The cache {self.cache} is inside the skill {skill}, so it would become part of "
                "it. Give --workspace a folder outside.",
            )

    def experiments_on(self, skill: Path, names: Collection[str]) -> list[Workspace]:
        """The one that was named, and those in the project whose test is yet to come."""
        named = [self.named] if self.named else []
        roots = {*self.around.survey([skill]).workspaces} - {e.root.resolve() for e in named}
        found = (_if_open_on(Path(os.path.relpath(root)), names) for root in sorted(roots))
        return [*named, *filter(None, found)]

    @property
    def own(self) -> list[Path]:
        """Those that it was told of. No trial may read them."""
        return [self.cache / FOLDER, *([self.named.root] if self.named else [])]

    @contextmanager
    def cache_for(
        self, checks: Sequence[PlannedCheck], *, fresh: bool, plan_to_show: str | None
    ) -> Iterator[CheckCache]:
        """Where the usual place cannot be written, the check goes ahead and keeps nothing."""
        identity = identity_of(checks, with_paths=self.is_shared)
        with ExitStack() as stack:

            def opened(root: Path) -> CheckCache:
                return stack.enter_context(
                    open_cache(root, identity, fresh=fresh, plan_to_show=plan_to_show)
                )

            try:
                cache = opened(self.cache)
            except OSError as error:
                message = (
                    f"The cache cannot be kept in {self.cache} ({error.strerror}). Name a folder "
                    "that you can write in with --workspace."
                )
                if not self.is_shared:
                    raise Refusal("io_error", message) from None
                cache = opened(stack.enter_context(temporary_folder("check-")))
                cache.notices.append(Notice(code="cache_not_kept", message=message))
            yield cache


def _if_open_on(root: Path, names: Collection[str]) -> Workspace | None:
    """One that cannot be read is in the way only if it is named after this skill."""
    try:
        experiment = Workspace(root)
        start = experiment.state.start
        name = installed_name(experiment.package(start.baseline), start.folder)
    except (Refusal, OSError):
        if root.name in names:
            raise
        return None
    return experiment if name in names and not experiment.state.verdict else None


def record_look(check: PlannedCheck) -> Iterator[Notice]:
    """A check shows how each case went, and an experiment's audit must be able to say so."""
    for experiment in check.experiments:
        index = CaseIndex(experiment.registry.validation)
        if seen := [entry.id for case in check.cases if (entry := index.find(case.entry()))]:
            for each in record_shown_cases(
                experiment, "check", seen, fingerprint=check.fingerprint
            ):
                yield Notice(code=each.code, message=f"{experiment.root}: {each.message}")
