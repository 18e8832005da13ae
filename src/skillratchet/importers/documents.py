"""Our own documents: objectives, reports and split manifests."""

from decimal import Decimal
from pathlib import Path
from typing import TypeVar

from skillratchet.base import limits
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import ErrorCode, Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.model import M, parse
from skillratchet.base.text import decode, read_bytes
from skillratchet.contracts.evaluation import Agent, AgentFile
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import BaselineReport, PairedReport

_R = TypeVar("_R", BaselineReport, PairedReport)


def read_settings(path: Path, code: ErrorCode = "invalid_objective") -> object:
    """A small JSON or YAML file that a person wrote."""
    source, suffix = str(path), path.suffix.lower()
    data = read_bytes(path, code, limits.OBJECTIVE_BYTES)
    text = decode(data, source, "invalid_json" if suffix == ".json" else code)
    if suffix == ".json" or (suffix not in (".yaml", ".yml") and text.lstrip().startswith("{")):
        return parse_json(text, source)
    from skillratchet.base.yaml_text import parse_yaml

    return parse_yaml(text, source, code)


def read_document(model: type[M], path: Path, code: ErrorCode) -> M:
    """A settings file as a `model` that can be stored."""
    document = parse(model, read_settings(path, code), str(path), code)
    try:
        canonical(document.model_dump())
        document.model_dump_json()
    except ValueError as error:
        raise Refusal(code, f"{path}: it cannot be stored ({error}).") from None
    return document


def read_agent(path: Path) -> Agent:
    """A file that holds what `evaluation.agent` would."""
    return parse(AgentFile, {"agent": read_settings(path)}, str(path), "invalid_objective").agent


def read_objective(path: Path) -> Objective:
    source, document = str(path), read_settings(path)
    objective = parse(Objective, document, source, "invalid_objective")
    try:
        objective.to_bytes()
    except ValueError as error:
        raise Refusal("invalid_objective", f"{source}: it cannot be stored ({error}).") from None
    return objective


class _Figure(float):
    """A number that remembers how many decimal places it was written with."""

    places = 0

    @staticmethod
    def read(text: str) -> "_Figure":
        figure = _Figure(text)
        figure.places = min(30, max(0, -int(Decimal(text[:400]).as_tuple().exponent)))
        return figure


def parse_report(text: str, source: str, model: type[_R]) -> tuple[_R, dict[str, int]]:
    """The report, and the decimal places of each metric that it states."""
    try:
        document = parse_json(text, source, parse_float=_Figure.read)
    except ArithmeticError:
        raise Refusal("invalid_json", f"{source} holds a number that is out of range.") from None
    wanted = "baseline" if model is BaselineReport else "paired"
    if not isinstance(document, dict) or document.get("report_type") != wanted:
        raise Refusal(
            "invalid_report",
            f'{source} is not a report with `"report_type": "{wanted}"`. Per-case results go in '
            "the flags that end in -results.",
        )
    report = parse(model, document, source, "invalid_report")
    return report, {
        f"{key}.{name}": getattr(value, "places", 0)
        for key in ("parent_metrics", "candidate_metrics")
        if wanted == "paired"
        for name, value in document[key].items()
    }
