"""Answers from files alone: a skill's fingerprint, a schema, and a comparison of two runs."""

from skillratchet.api.arguments import PathLike, optional_path, path_of, refusing
from skillratchet.contracts.analyses import CompareResult
from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.model import Notice, parse
from skillratchet.contracts.objective import PASS_RATE, Direction, StatisticsRule, TestName, Unit
from skillratchet.contracts.outputs import FingerprintResult, SchemaResult
from skillratchet.contracts.runs import Selection, Split
from skillratchet.rules.versions import current_rules


@refusing
def fingerprint(folder: PathLike) -> FingerprintResult:
    """The hash by which reports name a version of a skill."""
    from skillratchet.skill.credentials import credentials_in, without
    from skillratchet.skill.folder import read_folder
    from skillratchet.skill.tree import ENTRY_POINT

    whole, notices = read_folder(path_of(folder)), []
    package = without(whole, private := credentials_in(whole, path_of(folder)))
    if ENTRY_POINT not in package.entries:
        notices.append(Notice(code="not_a_skill", message=f"{folder} has no {ENTRY_POINT}."))
    if private:
        message = (
            f"This leaves out the credentials in {join_truncated(sorted(private))}. A workspace "
            f"that release 0.1.0 began knows the folder as {whole.fingerprint()}."
        )
        notices.append(Notice(code="credentials_left_out", message=message))
    return FingerprintResult(
        event="fingerprint",
        warnings=notices,
        fingerprint=package.fingerprint(),
        files=len(package.entries),
        bytes=package.size,
    )


def schema(name: str | None = None) -> SchemaResult:
    """The JSON Schema of a file or an output; with no name, only the names."""
    from skillratchet.contracts.schemas import NAMES, json_schema

    found = json_schema(name) if name else None
    return SchemaResult(event="schema", names=NAMES, name=name, json_schema=found)


@refusing
def compare(
    parent: PathLike,
    candidate: PathLike,
    *,
    selection: Selection | None = None,
    unit: Unit | None = None,
    test: TestName = "mid_p",
    alpha: float = 0.05,
    metric: str = PASS_RATE,
    direction: Direction = "maximize",
    cases: PathLike | None = None,
    split: Split | None = None,
) -> CompareResult:
    """Pair two runs' results and test the difference. `cases` is a case file or a manifest."""
    from skillratchet.analysis.compare import compare_runs
    from skillratchet.controller.evidence.reading import labelled, runs_at
    from skillratchet.importers.harbor import paired_by_name

    rule = parse(
        StatisticsRule, {"test": test, "alpha": alpha, "unit": unit}, "compare", "usage_error"
    )
    files = runs_at([path_of(parent), path_of(candidate)], selection or Selection())
    one, other = labelled(paired_by_name(files), optional_path(cases), split)
    runs, sources = (one.run, other.run), (one.source, other.source)
    result = compare_runs(current_rules(), runs, sources, rule, metric, direction)
    noticed = [*one.notices, *(notice for notice in other.notices if notice not in one.notices)]
    return result.model_copy(update={"warnings": [*noticed, *result.warnings]})
