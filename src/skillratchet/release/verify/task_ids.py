"""Resolution of a task's id to its file, through a projects file."""

import os
import re
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.model import parse
from skillratchet.base.phrases import join_truncated
from skillratchet.importers.documents import read_settings
from skillratchet.release.verify.verify_contracts import TaskProject

_FILES = ("projects.yaml", "add-task-projects.yaml")


def locate_task(given: Path, start: Path, projects: Path | None) -> tuple[Path, Path]:
    """The task's file and its tree. `given` is a path, or an id that a projects file resolves."""
    for path in (given, start / given):
        if path.is_file():
            return path, start
    is_id = len(given.parts) == 1 and not given.suffix
    listing = (projects or _default_projects(start)) if is_id else None
    if listing is None:
        advice = "For a task id, give --projects FILE." if is_id else ""
        raise Refusal("file_not_found", f"{given} is not a task file.", advice)
    return _find_task(str(given), start, listing)


def _default_projects(start: Path) -> Path | None:
    if named := os.environ.get("SKILLRATCHET_PROJECTS"):
        return Path(named).expanduser()
    places = (folder / name for folder in (start, *start.parents) for name in _FILES)
    return next((place for place in places if place.is_file()), None)


def _projects(path: Path) -> list[TaskProject]:
    document = read_settings(path, "invalid_task")
    listed = document.get("projects") if isinstance(document, dict) else None
    entries = dict(enumerate(listed, 1)) if isinstance(listed, list) else listed
    if not isinstance(entries, dict) or not entries:
        raise Refusal("invalid_task", f"{path} has no `projects`.")
    return [
        parse(TaskProject, e, f"{path}, project {name}", "invalid_task")
        for name, e in entries.items()
    ]


def _find_task(task: str, start: Path, path: Path) -> tuple[Path, Path]:
    """The task's file and its project's root. The longest path that holds `start` wins."""

    def placed(written: str) -> Path:
        return (path.parent / os.path.expanduser(written)).resolve()

    matches = [(placed(p), project) for project in _projects(path) for p in project.match_paths]
    holding = [match for match in matches if start.is_relative_to(match[0])]
    if not holding:
        known = join_truncated(place for place, _ in matches)
        raise Refusal("invalid_task", f"{start} is in no project of {path}, which has {known}.")
    place, project = max(holding, key=lambda match: len(match[0].parts))
    pattern = rf"(?:{re.escape(project.prefix)}[-_ ]?|#)?([0-9]{{1,18}})"
    if not (given := re.fullmatch(pattern, task.strip(), re.IGNORECASE)):
        example = f"{project.prefix}-{1:0{project.number_digits}d}"
        raise Refusal("invalid_task", f"{task!r} is no file, and no task id such as {example}.")
    number = f"{int(given[1]):0{project.number_digits}d}"
    tokens = {
        "nnn": number,
        "prefix_lower": project.prefix_in_filename or project.prefix.lower(),
        "ID": f"{project.prefix}-{number}",
    }
    name = re.sub(r"\{(\w+)\}", lambda m: tokens.get(m[1], m[0]), project.task_filename_template)
    if unknown := re.findall(r"\{\w*\}", name):
        known = join_truncated(f"{{{token}}}" for token in tokens)
        raise Refusal("invalid_task", f"{path}: the template has {unknown[0]}. It may use {known}.")
    root = placed(project.project_root) if project.project_root else place
    if not (file := root / project.task_dir / name).is_file():
        raise Refusal(
            "file_not_found", f"{tokens['ID']} has no task file at {file}. Write it first."
        )
    return file, root
