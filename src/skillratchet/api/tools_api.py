"""The functions that need no agent: `fingerprint`, `schema`, `compare`, `plan` and `split`."""

from collections.abc import Sequence

from skillratchet.base import limits
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice, parse
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.objective import PASS_RATE, Direction, StatisticsRule, TestName, Unit
from skillratchet.contracts.outputs import FingerprintResult, SchemaResult
from skillratchet.contracts.runs import SPLITS, Selection, Split
from skillratchet.contracts.suites import CompareResult, PlanResult, SplitResult
from skillratchet.gate.versions import current_rules


@refusing
def fingerprint(folder: PathLike) -> FingerprintResult:
    """The hash by which reports name a version of a skill."""
    from skillratchet.skill.credentials import credentials_in, without
    from skillratchet.skill.folder import read_folder
    from skillratchet.skill.target import entry_points
    from skillratchet.skill.tree import ENTRY_POINT

    whole, notices = read_folder(path_of(folder)), []
    package = without(whole, private := credentials_in(whole, path_of(folder)))
    if not entry_points(package.entries):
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
    from skillratchet.api.schemas import NAMES, json_schema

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
    from skillratchet.experiment.submissions import labelled, runs_at
    from skillratchet.importers.harbor import paired_by_name
    from skillratchet.report.comparison import compare_runs

    rule = parse(
        StatisticsRule, {"test": test, "alpha": alpha, "unit": unit}, "compare", "usage_error"
    )
    files = runs_at([path_of(parent), path_of(candidate)], selection or Selection())
    one, other = labelled(paired_by_name(files), optional_path(cases), split)
    runs, sources = (one.run, other.run), (one.source, other.source)
    result = compare_runs(current_rules(), runs, sources, rule, metric, direction)
    noticed = [*one.notices, *(notice for notice in other.notices if notice not in one.notices)]
    return result.model_copy(update={"warnings": [*noticed, *result.warnings]})


@refusing
def plan(
    first: PathLike | None = None,
    second: PathLike | None = None,
    *,
    flip_rate: float | None = None,
    cases: int | None = None,
    trials: int | None = None,
    gain: float = 0.10,
    min_delta: float | None = None,
    cost_per_call: float | None = None,
    objective: PathLike | None = None,
    write_objective: PathLike | None = None,
    workspace: PathLike | None = None,
    dry_run: bool = False,
    manifest: PathLike | None = None,
    split: Split | None = None,
    unit: Unit | None = None,
    selection: Selection | None = None,
) -> PlanResult:
    """What a set of cases can detect, from two runs of one skill or from a stated flip rate.

    With `workspace`, the noise is recorded there, unless `dry_run`.
    """
    from skillratchet.cases.planner import Question
    from skillratchet.experiment.plan import plan_alone, plan_in_workspace, refuse_cached_copies
    from skillratchet.experiment.submissions import ImportedRuns, labelled, runs_at
    from skillratchet.workspace.handle import Workspace

    within("--flip-rate", flip_rate, 0, 0.5)
    within("--cases", cases, 1, limits.ROWS)
    within("--trials", trials, 1, 100)
    within("--gain", gain, 0.001, 1)
    within("--min-delta", min_delta, 0, 1)
    within("--cost-per-call", cost_per_call, 0, limits.MAGNITUDE)
    paths = [path_of(path) for path in (first, second) if path is not None]
    if bool(paths) == (flip_rate is not None) or not (paths or cases or workspace):
        raise Refusal("usage_error", "Give two runs of one skill, or --flip-rate with --cases.")
    if sum(option is not None for option in (objective, write_objective, workspace)) > 1:
        raise Refusal(
            "usage_error", "Give only one of --objective, --write-objective and --workspace."
        )
    question = Question(gain, cases, trials, min_delta, cost_per_call)
    runs = labelled(runs_at(paths, selection or Selection()), optional_path(manifest), split)
    refuse_cached_copies(runs)
    if workspace is not None:
        offered = ImportedRuns(runs) if runs else None
        return plan_in_workspace(
            Workspace(path_of(workspace)), offered, flip_rate, question, dry_run=dry_run
        )
    return plan_alone(
        runs, flip_rate, question, unit, optional_path(objective), optional_path(write_objective)
    )


@refusing
def split(
    cases: PathLike, output: PathLike, *, ratios: Sequence[float] = (20, 40, 40), seed: int = 0
) -> SplitResult:
    """Write train, validation and test files and a manifest into the new folder `output`."""
    from skillratchet.cases.split_writer import write_splits

    if len(ratios) != 3 or not all(0 <= r <= limits.MAGNITUDE for r in ratios) or not sum(ratios):
        raise Refusal(
            "usage_error", "--ratios takes three shares (train, validation, test): 20,40,40."
        )
    shares = {name: ratio / sum(ratios) for name, ratio in zip(SPLITS, ratios, strict=True)}
    return write_splits(path_of(cases), path_of(output), shares, seed)
