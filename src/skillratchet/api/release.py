"""`Experiment.field` and `Experiment.review`. Each method is the subcommand of the same name."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from skillratchet.api.arguments import (
    PathLike,
    check_pace,
    ids,
    optional_path,
    path_of,
    public_words,
    refusing,
)
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.field_steps import FieldResult, ReleaseRecord
from skillratchet.contracts.review import Lens, LensEntry, LensesResult, Resolution, ReviewResult
from skillratchet.release.field import commands as field
from skillratchet.release.panel import Panelist
from skillratchet.release.review import commands as review
from skillratchet.release.review.lenses import LENSES, implied
from skillratchet.skill.folder import read_skill
from skillratchet.workspace.archives import unpacked
from skillratchet.workspace.handle import Workspace


def _name(by: str) -> str:
    if (name := public_words(by)) is None:
        raise Refusal("usage_error", "--by is empty. Say who answers for this.")
    return name


def _lenses(names: str | Iterable[str]) -> list[Lens]:
    given = ids(names)
    if strays := [name for name in given if name not in LENSES]:
        raise Refusal(
            "usage_error",
            f"There is no lens {join_truncated(strays)}. There are: {join_truncated(LENSES, 12)}.",
        )
    return [lens for lens in LENSES if lens in given]


@dataclass(frozen=True)
class FieldGate:
    """`trial` is an id or a contract's name, and by default the latest."""

    workspace: Path

    @refusing
    def freeze(self, contract: PathLike, *, version: str = "best") -> FieldResult:
        return field.freeze(Workspace(self.workspace), path_of(contract), version)

    @refusing
    def approve(
        self, phase: str, by: str, *, action: str | None = None, trial: str | None = None
    ) -> FieldResult:
        return field.approve(Workspace(self.workspace), trial, phase, _name(by), action)

    @refusing
    def verdict(
        self, report: PathLike | None, *, phase: str | None = None, trial: str | None = None
    ) -> FieldResult:
        """`report` is None if the agent wrote none. A failure is a normal result."""
        return field.verdict(Workspace(self.workspace), trial, phase, optional_path(report))

    @refusing
    def contain(
        self, *, cleanup: bool = False, phase: str | None = None, trial: str | None = None
    ) -> FieldResult:
        return field.contain(Workspace(self.workspace), trial, phase, cleanup=cleanup)

    @refusing
    def remediate(self, remediation: PathLike, *, trial: str | None = None) -> FieldResult:
        return field.remediate(Workspace(self.workspace), trial, path_of(remediation))

    @refusing
    def record(self, *, trial: str | None = None) -> ReleaseRecord:
        with unpacked(self.workspace) as root:
            return field.record(Workspace(root), trial)


@dataclass(frozen=True)
class LensReview:
    workspace: Path
    listener: Listener | None = None

    @refusing
    def freeze(
        self,
        brief: PathLike,
        *,
        version: str = "best",
        against: str | Iterable[str] = (),
        reopen: str | Iterable[str] = (),
    ) -> ReviewResult:
        return review.freeze(
            Workspace(self.workspace), path_of(brief), version, ids(against), _lenses(reopen)
        )

    @refusing
    def packet(self, output: PathLike) -> ReviewResult:
        return review.write_packet(Workspace(self.workspace), path_of(output))

    @refusing
    def ask(
        self,
        agent: PathLike,
        *,
        lenses: str | Iterable[str] = (),
        jobs: int = 4,
        timeout: float = 300,
    ) -> ReviewResult:
        check_pace(jobs, timeout)
        panelist = Panelist.of(path_of(agent), timeout)
        return review.ask(Workspace(self.workspace), panelist, _lenses(lenses), jobs, self.listener)

    @refusing
    def add(self, *files: PathLike) -> ReviewResult:
        return review.add(Workspace(self.workspace), [path_of(file) for file in files])

    @refusing
    def resolve(
        self,
        finding: str,
        *,
        accept: bool,
        by: str,
        reason: str | None = None,
        evidence: str | None = None,
        model: bool = False,
    ) -> ReviewResult:
        resolution = Resolution(
            finding=finding.strip().lower(),
            accepted=accept,
            by=_name(by),
            author="model" if model else "person",
            reason=public_words(reason),
            evidence=public_words(evidence),
        )
        return review.resolve(Workspace(self.workspace), resolution)

    @refusing
    def status(self) -> ReviewResult:
        with unpacked(self.workspace) as root:
            return review.status(Workspace(root))


@refusing
def lenses(skill_root: PathLike | None = None) -> LensesResult:
    """The twelve lenses, and which of them a skill's contents imply."""
    signs = {} if skill_root is None else implied(review.lines_in(read_skill(path_of(skill_root))))
    entries = [
        LensEntry(
            lens=lens,
            title=about.title,
            questions=list(about.questions),
            implied_by=signs.get(lens),
        )
        for lens, about in LENSES.items()
    ]
    return LensesResult(event="lenses", lenses=entries)
