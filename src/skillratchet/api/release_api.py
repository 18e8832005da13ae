"""Release evidence in the library: `verify`, `questions`, `lenses`, `field` and `review`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.arguments import (
    PathLike,
    check_pace,
    ids,
    optional_path,
    path_of,
    refusing,
    words,
)
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.calls import Listener
from skillratchet.release.field import field_commands
from skillratchet.release.field.field_contracts import FieldResult, ReleaseRecord
from skillratchet.release.panel import Panelist
from skillratchet.release.review import review_commands
from skillratchet.release.review.packet import LENSES, implied, lines_in
from skillratchet.release.review.review_contracts import (
    Lens,
    LensEntry,
    LensesResult,
    Resolution,
    ReviewResult,
)
from skillratchet.release.verify import verify_commands
from skillratchet.release.verify.task import locate_task
from skillratchet.release.verify.verify_commands import QuestionLog, require_place, updated_question
from skillratchet.release.verify.verify_contracts import QuestionsResult, VerifyResult
from skillratchet.skill.folder import read_skill
from skillratchet.skill.redaction import public_words
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import unpacked


@dataclass(frozen=True)
class FieldGate:
    """The subcommands of `field`. `trial` is an id or a contract's name, by default the latest."""

    workspace: Path

    @refusing
    def freeze(self, contract: PathLike, *, version: str = "best") -> FieldResult:
        return field_commands.freeze(Workspace(self.workspace), path_of(contract), version)

    @refusing
    def approve(
        self, phase: str, by: str, *, action: str | None = None, trial: str | None = None
    ) -> FieldResult:
        return field_commands.approve(Workspace(self.workspace), trial, phase, _name(by), action)

    @refusing
    def verdict(
        self, report: PathLike | None, *, phase: str | None = None, trial: str | None = None
    ) -> FieldResult:
        """`report` is None if the agent wrote none. A failure is a normal result."""
        return field_commands.verdict(
            Workspace(self.workspace), trial, phase, optional_path(report)
        )

    @refusing
    def contain(
        self, *, cleanup: bool = False, phase: str | None = None, trial: str | None = None
    ) -> FieldResult:
        return field_commands.contain(Workspace(self.workspace), trial, phase, cleanup=cleanup)

    @refusing
    def remediate(self, remediation: PathLike, *, trial: str | None = None) -> FieldResult:
        return field_commands.remediate(Workspace(self.workspace), trial, path_of(remediation))

    @refusing
    def record(self, *, trial: str | None = None) -> ReleaseRecord:
        with unpacked(self.workspace) as root:
            return field_commands.record(Workspace(root), trial)


@dataclass(frozen=True)
class LensReview:
    """The subcommands of `review`, each as the method of the same name."""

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
        return review_commands.freeze(
            Workspace(self.workspace), path_of(brief), version, ids(against), _lenses(reopen)
        )

    @refusing
    def packet(self, output: PathLike) -> ReviewResult:
        return review_commands.write_packet(Workspace(self.workspace), path_of(output))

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
        return review_commands.ask(
            Workspace(self.workspace), panelist, _lenses(lenses), jobs, self.listener
        )

    @refusing
    def add(self, *files: PathLike) -> ReviewResult:
        return review_commands.add(Workspace(self.workspace), [path_of(file) for file in files])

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
        return review_commands.resolve(Workspace(self.workspace), resolution)

    @refusing
    def status(self) -> ReviewResult:
        with unpacked(self.workspace) as root:
            return review_commands.status(Workspace(root))


@refusing
def lenses(skill_root: PathLike | None = None) -> LensesResult:
    """The twelve lenses, and which of them a skill's contents imply."""
    files = {} if skill_root is None else lines_in(read_skill(path_of(skill_root)))
    reasons = implied(files)
    entries = [
        LensEntry(
            lens=lens,
            title=about.title,
            questions=list(about.questions),
            implied_by=reasons.get(lens),
        )
        for lens, about in LENSES.items()
    ]
    return LensesResult(event="lenses", lenses=entries)


@refusing
def verify(
    task: PathLike,
    root: PathLike | None = None,
    *,
    agent: PathLike | None = None,
    refuter: PathLike | None = None,
    projects: PathLike | None = None,
    workspace: PathLike | None = None,
    skill_root: PathLike | None = None,
    log: PathLike | None = None,
    section: str | None = None,
    base: str | None = None,
    exclude: Iterable[str] = (),
    recheck: bool = False,
    jobs: int = 4,
    timeout: float = 300,
    listener: Listener | None = None,
) -> VerifyResult:
    """Check a task's criteria, and tick those that pass. A failure is a normal result."""
    check_pace(jobs, timeout)
    if skill_root and not workspace:
        raise Refusal("usage_error", "--skill-root says what a --workspace records. Give both.")
    path, tree = locate_task(path_of(task), _folder(root), optional_path(projects))
    left_out = [exclude] if isinstance(exclude, str) else list(exclude)
    if absent := [part for part in left_out if not os.path.lexists(tree / part)]:
        raise Refusal("usage_error", f"--exclude {absent[0]}: {tree} holds no such path.")
    verifier, second = (
        None if f is None else Panelist.of(path_of(f), timeout) for f in (agent, refuter)
    )
    handle = _optional_workspace(workspace)
    return verify_commands.verify(
        verify_commands.VerifyRequest(
            task=path,
            root=tree,
            workspace=handle,
            skill_root=optional_path(skill_root),
            verifier=verifier,
            refuter=second or verifier,
            log=QuestionLog.of(handle, optional_path(log), tree),
            section=words(section),
            base=base,
            left_out=left_out,
            recheck=recheck,
            jobs=jobs,
            timeout_s=timeout,
            listener=listener,
        )
    )


@refusing
def questions(
    question: str | None = None,
    *,
    answer: str | None = None,
    implemented: str | None = None,
    root: PathLike | None = None,
    workspace: PathLike | None = None,
    log: PathLike | None = None,
) -> QuestionsResult:
    """List what `verify` could not settle, after recording an answer or its place if given."""
    tree, said = _folder(root), public_words(answer)
    if root is None and not workspace and not log:
        places = (p for p in (tree, *tree.parents) if QuestionLog.of(None, None, p).place.exists())
        tree = next(places, tree)
    logged = QuestionLog.of(_optional_workspace(workspace), optional_path(log), tree)
    if bool(question) != bool(said or implemented):
        raise Refusal("usage_error", "Give a question's id with --answer, --implemented or both.")
    if implemented:
        require_place(tree, implemented)
    known = logged.update(
        lambda known: [updated_question(known, question, said, implemented)] if question else []
    )
    return QuestionsResult(event="questions", questions=list(known.values()), log=str(logged.place))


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


def _folder(root: PathLike | None) -> Path:
    folder = optional_path(root) or Path.cwd()
    if not folder.is_dir():
        raise Refusal("file_not_found", f"--root {folder} is not a folder.")
    return folder.resolve()


def _optional_workspace(path: PathLike | None) -> Workspace | None:
    return None if path is None else Workspace(path_of(path))
