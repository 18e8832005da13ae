"""What an importer is given, and what it gives back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skillratchet.contracts import limits
from skillratchet.contracts.canonical import canonical, well_formed
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.runs import Selection, Split


@dataclass(frozen=True)
class Request:
    source: str
    arm: str | None
    selection: Selection


class Row(NamedTuple):
    """One trial of one case. With no `case_id`, the case is named after its input."""

    case_id: str | None
    passed: bool | None
    trial: int | None = None
    error: str | None = None
    values: dict[str, float] | None = None
    input: str = ""
    expected: str = ""
    rubric: tuple[str, ...] = ()
    family: str | None = None
    tags: tuple[str, ...] = ()
    split: Split | None = None
    place: str = ""
    output: str = ""
    files: tuple[str, ...] = ()
    """The names of the files that are attached to the case."""
    reason: str = ""
    """Why it failed, in the evaluator's words."""
    context: str = ""
    """Anything else that makes this another task than a case with the same input."""


@dataclass
class Results:
    """One arm of a file. `tool` is the same for every format that one evaluator writes."""

    tool: str
    format: str
    rows: Iterable[Row]
    arm: str | None = None
    model: str | None = None
    grader: str | None = None
    stamp: str | None = None
    skill_fingerprint: str | None = None
    repeats_unnumbered: bool = False
    """Whether rows of one case are its trials, in order, though they carry no number."""
    ids_are_labels: bool = False
    """Whether cases may share an id, so that input and expected answer tell them apart."""
    cached: int = 0
    """How many replies came from the evaluator's cache."""
    seen_when_skipped: dict[str, str] = field(default_factory=dict)
    """Each column that is above zero on a row that was left out as skipped, and one such place."""
    notices: list[Notice] = field(default_factory=list)
    task_folders: dict[str, str] = field(default_factory=dict)
    """Where the evaluator read each case from, by its id."""


def choose(kind: str, choices: Iterable[str], wanted: str | None, source: str, flag: str) -> str:
    """The only choice, or the one asked for. Anything else is refused with the list."""
    names = list(dict.fromkeys(choices))
    if not names:
        raise invalid(source, "it holds no results")
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted in names:
        return wanted
    alike = [name for name in names if wanted and name.casefold() == wanted.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    problem = f"has no {kind} named {wanted!r}" if wanted else f"holds {len(names)} {kind}s"
    raise Refusal(
        "ambiguous_results",
        f"{source} {problem}. Choose with {flag}: {join_truncated(map(repr, names), 30)}.",
        kind=kind,
        choices=names,
    )


def choose_arm(choices: Iterable[str], request: Request) -> str:
    return choose("arm", choices, request.arm, request.source, "--parent-arm and --candidate-arm")


def choose_scorer(choices: Iterable[str], request: Request) -> str:
    return choose("scorer", choices, request.selection.scorer, request.source, "--scorer")


def invalid(place: str, problem: str) -> Refusal:
    return Refusal("invalid_report", f"{place}: {problem}.")


def passes(score: float, request: Request, place: str) -> bool:
    """A score's verdict. Scores other than 0 and 1 need a stated threshold."""
    if request.selection.pass_at is not None:
        return score >= request.selection.pass_at
    if score not in (0, 1):
        raise invalid(
            place, f"the score {score:g} is neither 0 nor 1. Say which scores pass with --pass-at"
        )
    return score == 1


def grader_of(name: str, request: Request) -> str:
    """A threshold is part of the grader: moving it after seeing results is a new experiment."""
    threshold = request.selection.pass_at
    return name if threshold is None else f"{name} >= {threshold:g}"


def numbers(**values: object) -> dict[str, float]:
    """The values that are finite numbers."""
    return {
        name: float(value)
        for name, value in values.items()
        if isinstance(value, int | float) and abs(value) <= limits.MAGNITUDE
    }


def dig(value: object, *keys: str) -> Any:
    """A nested value, or None where any level is absent or null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_of(value: object) -> str:
    """Any JSON value as text. A one-item list is its item, as Inspect's targets are."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or value in ([], {}):
        return ""
    return well_formed(value) if isinstance(value, str) else canonical(value).decode()


def placeholders(text: str) -> set[str]:
    """The names that a template would fill in, written `{name}` or `{{ name }}`."""
    return set(re.findall(r"\{ ?([A-Za-z_]\w*) ?\}", text)) if "{" in text else set()


def tags_of(value: object) -> tuple[str, ...]:
    """A list, or text with commas, semicolons or bars between the tags."""
    if isinstance(value, list):
        parts = list(map(text_of, value))
    else:
        text = text_of(value).replace(";", ",").replace("|", ",")
        text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        parts = [part.strip(" '\"") for part in text.split(",")]
    return tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))
