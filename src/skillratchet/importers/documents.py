"""Our own documents: objectives, reports and split manifests."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

from skillratchet.contracts import limits
from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.cases import Case, CaseEntry, Manifest
from skillratchet.contracts.errors import ErrorCode, Refusal
from skillratchet.contracts.evaluation import Agent, AgentFile
from skillratchet.contracts.model import M, parse
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.reports import BaselineReport, PairedReport
from skillratchet.formats.json_text import is_json_lines, parse_json
from skillratchet.formats.text import decode, read_bytes

R = TypeVar("R", BaselineReport, PairedReport)


def read_settings(path: Path, code: ErrorCode = "invalid_objective") -> object:
    """A small JSON or YAML file that a person wrote."""
    source, suffix = str(path), path.suffix.lower()
    data = read_bytes(path, code, limits.OBJECTIVE_BYTES)
    text = decode(data, source, "invalid_json" if suffix == ".json" else code)
    if suffix == ".json" or (suffix not in (".yaml", ".yml") and text.lstrip().startswith("{")):
        return parse_json(text, source)
    from skillratchet.formats.yaml_text import parse_yaml

    return parse_yaml(text, source, code)


def read_document(model: type[M], path: Path, code: ErrorCode) -> M:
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


def parse_report(text: str, source: str, model: type[R]) -> tuple[R, dict[str, int]]:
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


@dataclass(frozen=True)
class KnownCases:
    entries: list[CaseEntry]
    texts: list[Case]
    """Empty for a manifest whose case files are no longer beside it."""


def manifest_fingerprint(entries: list[CaseEntry]) -> str:
    rows = [[e.id, e.input, e.family, e.tags, e.split] for e in entries]
    return sha256(canonical(sorted(rows, key=lambda row: str(row[0]))))


def read_known_cases(path: Path) -> KnownCases:
    """A case file, or a manifest written by `split`."""
    from skillratchet.importers.case_files import parse_case_file, read_case_file

    source = str(path)
    text = decode(read_bytes(path, "invalid_cases"), source, "invalid_cases")
    is_json = text.lstrip().startswith("{") and not is_json_lines(text)
    document = parse_json(text, source) if is_json and '"split_manifest"' in text else None
    if not isinstance(document, dict) or document.get("kind") != "split_manifest":
        cases = parse_case_file(text, path).cases
        return KnownCases([case.entry() for case in cases], cases)
    manifest = parse(Manifest, document, source, "invalid_cases")
    if manifest_fingerprint(manifest.cases) != manifest.fingerprint:
        raise Refusal(
            "invalid_cases",
            f"{source} was edited: its cases do not match its fingerprint. Run `split` again.",
        )
    texts = []
    for split, name in manifest.files.items():
        if (beside := path.parent / Path(name).name).is_file():
            cases = read_case_file(beside).cases
            listed = {entry.input or entry.id for entry in manifest.cases if entry.split == split}
            if {case.entry().input or case.id for case in cases} != listed:
                raise Refusal(
                    "invalid_cases", f"{beside} no longer matches {source}. Run `split` again."
                )
            texts += [case.in_split(split) for case in cases]
    return KnownCases(manifest.cases, texts)
