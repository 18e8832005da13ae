"""Graded runs as rows. A run passes when all its expectations do, and one with no grading broke."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skillratchet.contracts.errors import Refusal, clip, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.importers.interface import (
    Request,
    Results,
    Row,
    dig,
    grader_of,
    numbers,
    tags_of,
    text_of,
)
from skillratchet.importers.skill_creator.gradings import Grading, read_grading, wording_of
from skillratchet.importers.skill_creator.iteration import Eval
from skillratchet.importers.skill_creator.rewording import Wording, is_rewording, usual_wording

RunKey = tuple[str, str, int]
"""A run's eval, configuration and number."""


@dataclass(frozen=True)
class GradedRun:
    graded: tuple[object, ...] = ()
    """What holds the run's grading: the first of these that has one."""
    usage: dict[str, float] | None = None


def results_of(
    runs: dict[RunKey, GradedRun], arm: str, evals: dict[str, Eval], request: Request
) -> Results:
    gradings: dict[str, dict[tuple[str, int], Grading]] = defaultdict(dict)
    for (name, configuration, number), run in runs.items():
        try:
            gradings[name][configuration, number] = _grading(run, _place(request, name, number))
        except Refusal:
            if configuration == arm:
                raise
    rows, retyped, changed = [], [], []
    for name, graded in gradings.items():
        about = evals[name].about if name in evals else {}
        usual = _usual(graded, about)
        for (configuration, number), grading in graded.items():
            if configuration != arm:
                continue
            wording = grading.wording
            if wording and wording != usual:
                if is_rewording(wording, usual):
                    retyped.append((name, wording, usual))
                    wording = usual
                else:
                    changed.append(name)
            usage = runs[name, arm, number].usage or {}
            rubric = wording if grading.binding else ()
            rows.append(_row(name, number, grading.score, rubric, usage, about, request))
    grader = grader_of("expectations", request)
    notices = list(_wording_notices(f"{request.source}, {arm}", retyped, changed))
    return Results("skill-creator", "skill-creator", rows, arm, None, grader, notices=notices)


def _place(request: Request, name: str, number: int) -> str:
    return f"{request.source}, eval {name}, run {number}"


def _grading(run: GradedRun, place: str) -> Grading:
    for document in run.graded:
        grading = read_grading(document, dig(document, "summary"), place)
        if grading.score is not None or grading.wording:
            return grading
    return Grading()


def _usual(graded: dict[tuple[str, int], Grading], about: dict[str, Any]) -> Wording:
    first_runs: dict[str, Wording] = {}
    for (arm, _), grading in graded.items():
        if grading.wording:
            first_runs.setdefault(arm, grading.wording)
    declared = wording_of(about.get("assertions") or about.get("expectations"))
    return usual_wording(first_runs, declared) if first_runs else ()


def _wording_notices(
    source: str, retyped: list[tuple[str, Wording, Wording]], changed: list[str]
) -> Iterator[Notice]:
    if retyped:
        _, own, usual = retyped[0]
        was, now = (min(set(a) - set(b), default=a[0]) for a, b in ((usual, own), (own, usual)))
        names = join_truncated(dict.fromkeys(name for name, _, _ in retyped))
        message = (
            f"{source}: the grader retyped the expectations of eval {names}, such as "
            f"{clip(now)!r} for {clip(was)!r}. They are taken to be the same. Check that they are."
        )
        yield Notice(code="expectations_reworded", message=message)
    if changed:
        message = (
            f"{source}: not every run of eval {join_truncated(dict.fromkeys(changed))} was graded "
            "against the same expectations. Grade them again from one list."
        )
        yield Notice(code="expectations_differ", message=message)


def _row(
    name: str,
    number: int,
    score: float | None,
    rubric: Wording,
    usage: dict[str, float],
    about: dict[str, Any],
    request: Request,
) -> Row:
    threshold = request.selection.pass_at
    return Row(
        case_id=name,
        passed=None if score is None else score >= (1 if threshold is None else threshold),
        trial=number,
        error="not graded" if score is None else None,
        values={**usage, **numbers(score=score)},
        input=text_of(about.get("prompt")),
        files=tags_of(about.get("files") or about.get("input_files")),
        rubric=rubric,
        place=_place(request, name, number),
    )
