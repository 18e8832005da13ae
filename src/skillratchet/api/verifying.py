"""Finding a task's file and tree for `verify`, and the `questions` that it leaves for a person."""

import os
from collections.abc import Iterable
from pathlib import Path

from skillratchet.api.arguments import (
    PathLike,
    check_pace,
    optional_path,
    path_of,
    public_words,
    refusing,
    words,
)
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.criteria import QuestionsResult, VerifyResult
from skillratchet.contracts.errors import Refusal
from skillratchet.release.panel import Panelist
from skillratchet.release.verify import commands
from skillratchet.release.verify import projects as project_files
from skillratchet.release.verify.questions import QuestionLog, moved_on, require_place
from skillratchet.workspace.handle import Workspace


def _folder(root: PathLike | None) -> Path:
    folder = optional_path(root) or Path.cwd()
    if not folder.is_dir():
        raise Refusal("file_not_found", f"--root {folder} is not a folder.")
    return folder.resolve()


def _optional_workspace(path: PathLike | None) -> Workspace | None:
    return None if path is None else Workspace(path_of(path))


def _locate(task: PathLike, root: PathLike | None, projects: Path | None) -> tuple[Path, Path]:
    given, start = path_of(task), _folder(root)
    for path in (given, start / given):
        if path.is_file():
            return path, start
    is_id = len(given.parts) == 1 and not given.suffix
    listing = (projects or project_files.default_projects(start)) if is_id else None
    if listing is None:
        mend = " For a task id, give --projects FILE." * is_id
        raise Refusal("file_not_found", f"{given} is not a task file.{mend}")
    return project_files.resolve(str(given), start, listing)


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
    path, tree = _locate(task, root, optional_path(projects))
    left_out = [exclude] if isinstance(exclude, str) else list(exclude)
    if absent := [part for part in left_out if not os.path.lexists(tree / part)]:
        raise Refusal("usage_error", f"--exclude {absent[0]}: {tree} holds no such path.")
    verifier, second = (
        None if f is None else Panelist.of(path_of(f), timeout) for f in (agent, refuter)
    )
    handle = _optional_workspace(workspace)
    return commands.verify(
        commands.VerifyRequest(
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
        lambda known: [moved_on(known, question, said, implemented)] if question else []
    )
    return QuestionsResult(event="questions", questions=list(known.values()), log=str(logged.place))
