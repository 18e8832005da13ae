"""Reading the evidence files that a caller names."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from skillratchet.contracts.canonical import sha256, well_formed
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.contracts.runs import Selection, Source, Split
from skillratchet.controller.evidence.storing import ImportedRuns, ReportFile, Results
from skillratchet.formats.text import decode, read_bytes
from skillratchet.importers.collect import Imported, is_given_twice
from skillratchet.importers.documents import read_known_cases
from skillratchet.importers.results import read_results
from skillratchet.rules import labels


def report_at(path: Path) -> ReportFile:
    data = read_bytes(path, "invalid_report")
    source = Source(name=well_formed(path.name), sha256=sha256(data), format="report")
    return ReportFile(decode(data, str(path), "invalid_json"), source)


def runs_at(paths: list[Path], selection: Selection) -> list[Imported]:
    arms = selection.parent_arm, selection.candidate_arm
    runs = [read_results(p, arm, selection) for p, arm in zip(paths, arms, strict=False)]
    if is_given_twice(runs):
        message = f"{paths[0]} was given for both sides, so nothing can differ."
        runs[0].notices.append(Notice(code="one_file_twice", message=message))
    return runs


def labelled(runs: list[Imported], cases: Path | None, split: Split | None) -> list[Imported]:
    """The runs with a case file's or manifest's labels, and only `split` if one is given."""
    entries = read_known_cases(cases).entries if cases is not None else []
    result = []
    for imported in runs:
        run, notices = (
            labels.labelled(imported.run, entries) if entries else imported.run,
            imported.notices,
        )
        if split:
            run, noticed = labels.only_split(run, split, imported.source.name)
            notices = [*notices, *(n for n in noticed if n.code != "test_cases_were_run")]
        result.append(replace(imported, run=run, notices=notices))
    return result


def loader(
    report: Path | None,
    results: tuple[Path | None, Path | None],
    selection: Selection | None,
    same_results: str | None = None,
) -> Callable[[], Results]:
    """Nothing is read until the controller has found no fault with the request itself."""

    def load() -> Results:
        paths = [path for path in results if path is not None]
        if report is not None and not paths:
            return report_at(report)
        if report is None and len(paths) == 2:
            return ImportedRuns(runs_at(paths, selection or Selection()), same_results)
        raise Refusal(
            "usage_error", "Give either --report, or both --parent-results and --candidate-results."
        )

    return load
