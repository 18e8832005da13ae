"""The cases that a skill had before the change, and those of them that the change broke."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from skillratchet.checking.cases import obstacle
from skillratchet.checking.comparisons import Comparison
from skillratchet.contracts.cases import Case
from skillratchet.contracts.checks import LeftOutCase
from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.answers import paths_in
from skillratchet.evaluation.changes import put_file
from skillratchet.evaluation.jobs import temporary_folder
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.formats.text import as_text
from skillratchet.importers.case_files import parse_case_file, read_case_file
from skillratchet.importers.own_cases import find_own_cases


def had_cases(comparison: Comparison) -> bool:
    with _old_copy(comparison) as copy:
        return find_own_cases(copy) is not None


def earlier_cases(comparison: Comparison, source: Path) -> list[Case] | None:
    """None if nothing tells what they were, as with a copy of the skill that has no cases."""
    base = comparison.base
    try:
        if not (inside := next(paths_in(comparison.folder, [source]), None)):
            content = base and base.content_of(source.resolve())
            if content is None:
                return None
            return parse_case_file(as_text(content) or "", source).cases if content else []
        with _old_copy(comparison) as copy:
            if path := copy / inside if (copy / inside).is_file() else find_own_cases(copy):
                return read_case_file(path).cases
    except Refusal:
        return []
    return [] if base else None


def lost_cases(
    comparison: Comparison, cases: Sequence[Case], source: Path, agents: Sequence[NamedAgent]
) -> list[LeftOutCase]:
    """Those that cannot be run, and that could at `--base`."""
    causes = {case.id: cause for case in cases if (cause := obstacle(case, agents, source))}
    if not (causes and (base := comparison.base)):
        return []

    def existed(path: Path) -> bool:
        if inside := next(paths_in(comparison.folder, [path]), None):
            return any(Path(name).is_relative_to(inside) for name in comparison.parent.files)
        place = path.resolve()
        return os.path.exists(place) or (place.is_relative_to(base.top) and base.had(place))

    earlier = earlier_cases(comparison, source) or []
    ran = [old for old in earlier if not obstacle(old, agents, source, existed)]
    still_run = {(case.input, case.files) for case in cases if case.id not in causes}

    def is_same(old: Case, case: Case) -> bool:
        """An id may be only a position, and two cases may share an input."""
        shared = [old.id == case.id, old.input == case.input]
        return all(shared) or (any(shared) and (old.input, old.files) not in still_run)

    return [
        LeftOutCase(id=case.id, reason=f"It {causes[case.id]}.")
        for case in cases
        if case.id in causes and any(is_same(old, case) for old in ran)
    ]


@contextmanager
def _old_copy(comparison: Comparison) -> Iterator[Path]:
    """On the disk, since a case file may refer to others."""
    with temporary_folder("base-") as copy:
        for path, file in comparison.parent.files.items():
            put_file(copy, path, file)
        yield copy
