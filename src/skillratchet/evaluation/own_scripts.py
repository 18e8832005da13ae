"""Finding the programs that a skill's own cases name in their checks, with no objective."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.contracts.cases import Case
from skillratchet.evaluation.commands import scripts_in
from skillratchet.importers.attached import place_of, source_of


def with_scripts_found(case: Case, case_file: Path, folder: Path) -> Case:
    """A script beside the case file or in its skill is named from `folder`, as an objective would.

    One that the case brings among its files stays as it is, and means the trial's copy.
    """
    brought = [place_of(name) for name in (*case.files, *case.hidden_files)]

    def found(word: Any, position: int) -> Any:
        if not isinstance(word, str) or os.path.isabs(word):
            return word
        if any(Path(word).is_relative_to(place) for place in brought):
            return word
        if not os.path.isfile(source := source_of(word, case_file)):
            return word
        is_script = any(scripts_in([*[""] * position, str(source)], folder))
        path = os.path.relpath(source.resolve(), folder.resolve())
        return (path if "/" in path else f"./{path}") if is_script else word

    checks = tuple(
        {**check, "command": [found(word, n) for n, word in enumerate(check["command"])]}
        if check.get("kind") == "command" and isinstance(check.get("command"), list)
        else check
        for check in case.checks
    )
    return replace(case, checks=checks)
