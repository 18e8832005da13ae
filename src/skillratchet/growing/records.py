"""Cases from any format as one file of ours, which means what theirs meant."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from skillratchet.analysis import sizing
from skillratchet.analysis.split import assign, groups_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import Split
from skillratchet.evaluation.checks import with_its_rubric
from skillratchet.formats.storable import storable
from skillratchet.formats.yaml_text import dump_yaml
from skillratchet.growing.seeds import rubric_of
from skillratchet.importers.case_records import SEED_INPUT

YAML, LINES = (".yaml", ".yml"), (".jsonl", ".ndjson")
SUFFIXES = (*YAML, ".json", *LINES)
_HEADER = """\
# A model wrote each case that is tagged model-labelled. Read them, mend or delete what is wrong,
# and give one `family` to any that are variants of one task.
"""
_NEW = "\n# The seeds end here. The cases below are new.\n"


def with_splits(cases: list[Case], seeds: int) -> list[Case]:
    """The first `seeds` cases are the seeds. If they all name a split, each new case gets one.

    Otherwise only a variant does, which is its seed's.
    """
    marked, groups = [case.split for case in cases[:seeds]], groups_of(cases)
    splits = {case.id: _split_of(group) for group in groups for case in group}
    if all(marked) and (free := [case for case in cases if splits[case.id] is None]):
        ratios = _ratios(set(marked), len(groups))
        # Each stands alone here: seeds that share a family across splits are for `init` to report.
        placed = [Case(c.id, tags=c.tags, split=c.split or splits[c.id]) for c in cases]
        splits |= assign([*(case for case in placed if case.split), *free], ratios, seed=0)
    return [*cases[:seeds], *(replace(case, split=splits[case.id]) for case in cases[seeds:])]


def _ratios(marked: set[Split | None], families: int) -> dict[Split, float]:
    """The seeds' own splits. Validation alone is how a small suite starts, and not a choice."""
    if marked == {"validation"}:
        return dict(sizing.ratios_for(families))
    shares = sizing.ratios_for(sizing.FEWEST_FOR_A_TEST)
    return {name: share for name, share in shares.items() if name in (*marked, "validation")}


def _split_of(group: list[Case]) -> Split | None:
    return next((case.split for case in group if case.split), None)


def render(cases: Sequence[Case], seeds: int, suffix: str) -> bytes:
    """The first `seeds` cases are the seeds."""
    records = [storable(_record(case, in_lines=suffix in LINES)) for case in cases]
    if suffix in YAML:
        parts = ["\n" + dump_yaml([record], blocks=True) for record in records]
        return "".join([_HEADER, *parts[:seeds], _NEW, *parts[seeds:]]).encode()
    if suffix in LINES:
        return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()
    return (json.dumps({"cases": records}, ensure_ascii=False, indent=2) + "\n").encode()


def _record(case: Case, *, in_lines: bool) -> dict[str, Any]:
    keys = {
        "id": case.id,
        **_task(case, in_lines=in_lines),
        "checks": list(case.checks),
        "files": list(case.files),
        "hidden_files": list(case.hidden_files),
        "should_trigger": case.should_trigger,
        "expected_skill": case.expected_skill,
        "forbidden_skills": list(case.forbidden_skills),
        "family": case.family,
        "tags": list(case.tags),
        "split": case.split,
    }
    return {key: value for key, value in keys.items() if value not in (None, [], "")}


def _task(case: Case, *, in_lines: bool) -> dict[str, Any]:
    """An eval keeps the keys by which it is known as skill-creator's, and so read as before."""
    if case.format == "skill-creator":
        asked = replace(case, prompt=None).given
        if stated := with_its_rubric(case, is_judged=False).rubric:
            return {"input": asked, "expected": case.wanted, "expectations": list(stated)}
        if case.expected and not in_lines:
            return {"prompt": asked, "expected_output": case.wanted}
    return {
        "input": case.given,
        SEED_INPUT: None if case.prompt is None else case.input,
        "expected": case.wanted,
        "rubric": list(rubric_of(case)),
    }
