"""Giving trials the live skill's credential files. A workspace records only where they are."""

import os
from dataclasses import replace
from pathlib import Path

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.events import FrozenHarness
from skillratchet.controller.custody import from_workspace
from skillratchet.evaluation.answers import Answers
from skillratchet.evaluation.attachments import read_file
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.skill.credentials import remember_secrets_in
from skillratchet.skill.folder import read_credentials
from skillratchet.workspace.handle import Workspace


def locate_credentials(
    frozen: FrozenHarness, suite: EvalSuite, skill: Path | None, predecessor: Workspace | None
) -> FrozenHarness:
    """With the places of those in the folder `skill`, or else of the predecessor's."""
    places: dict[str, Path] = {}
    if skill:
        files, _ = Answers(tuple(suite.evaluation.withheld)).split(read_credentials(skill))
        places = {name: skill / name for name in files}
    elif predecessor and (old := predecessor.state.start.harness):
        folder = (predecessor.root.resolve() / old.objective_file).parent
        places = {name: folder / place for name, place in (old.credentials or {}).items()}
    found = {name: from_workspace(suite.folder, place) for name, place in places.items()}
    return frozen.model_copy(update={"credentials": found or None})


def with_credentials(suite: EvalSuite, frozen: FrozenHarness | None) -> EvalSuite:
    """They are read afresh, so a key may be replaced in the middle of an experiment."""
    recorded = (frozen and frozen.credentials) or {}
    places = {name: suite.folder.resolve() / place for name, place in recorded.items()}
    if missing := [os.path.normpath(place) for place in places.values() if not place.is_file()]:
        raise Refusal(
            "file_not_found",
            f"The skill had {join_truncated(missing)} when the experiment began, and its trials "
            "get a copy. Put it back. An empty file will do if the skill finds its keys elsewhere.",
            paths=missing,
        )
    files = {name: read_file(place) for name, place in places.items()}
    remember_secrets_in(file.content for file in files.values())
    return replace(suite, credentials=files)
