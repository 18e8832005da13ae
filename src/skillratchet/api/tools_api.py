"""The functions that need no agent: `fingerprint`, `schema`, `compare`, `plan` and `split`."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice, parse
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.yaml_text import dump_yaml
from skillratchet.cases.planner import Question, make_plan, starter_objective
from skillratchet.cases.provenance_notices import model_labelled_notices
from skillratchet.cases.readers.case_files import manifest_fingerprint, read_case_file
from skillratchet.cases.similarity import NearDuplicates, near_duplicates
from skillratchet.cases.split_files import copies_for
from skillratchet.cases.splits import assign, groups_of
from skillratchet.contracts.cases import Manifest
from skillratchet.contracts.events import NoiseRecorded
from skillratchet.contracts.objective import (
    PASS_RATE,
    Direction,
    Objective,
    StatisticsRule,
    TestName,
    Unit,
)
from skillratchet.contracts.outputs import FingerprintResult, SchemaResult
from skillratchet.contracts.runs import SPLITS, Selection, Split
from skillratchet.contracts.suites import CompareResult, PlanResult, SplitPart, SplitResult
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.side_measurements import noise_at, noise_of
from skillratchet.experiment.submissions import ImportedRuns, Results, labelled, runs_at, submit
from skillratchet.gate.noise import measured_noise, stated_noise
from skillratchet.gate.versions import current_rules
from skillratchet.importers.collect import Imported
from skillratchet.importers.documents import read_objective
from skillratchet.skill.tree import File, Package
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace

# Answers from files alone: a skill's fingerprint, a schema, and a comparison of two runs.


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
    from skillratchet.experiment.compare import compare_runs
    from skillratchet.experiment.submissions import labelled, runs_at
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


# Checking what `plan` is given, and finding the noise and the cases to plan with.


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
    _refuse_cached_copies(runs)
    if workspace is not None:
        offered = ImportedRuns(runs) if runs else None
        return in_workspace(
            Workspace(path_of(workspace)), offered, flip_rate, question, dry_run=dry_run
        )
    return _alone(
        runs, flip_rate, question, unit, optional_path(objective), optional_path(write_objective)
    )


def _refuse_cached_copies(runs: list[Imported]) -> None:
    """Refuses runs whose only repeats are a cache's copies. They would show no noise at all."""
    if not any(imported.cached for imported in runs):
        return
    replies = [
        {
            case.id: [trial.output for trial in case.trials.values() if trial.passed is not None]
            for case in imported.run.cases
        }
        for imported in runs
    ]
    if len(runs) == 1:
        only_copies = all(len(outputs) < 2 for outputs in replies[0].values())
    else:
        replayed = any(
            imported.cached >= sum(map(len, own.values()))
            for imported, own in zip(runs, replies, strict=True)
        )
        only_copies = replayed and replies[0] == replies[1]
    if only_copies:
        names = " and ".join(imported.source.name for imported in runs)
        raise Refusal(
            "insufficient_pairs",
            f"No case in {names} was really run twice: replies came from the evaluator's cache, "
            "and a cached copy shows no noise. Give two runs made with the cache off (promptfoo: "
            "--no-cache).",
        )


def _alone(
    runs: list[Imported],
    flip_rate: float | None,
    question: Question,
    unit: Unit | None,
    given: Path | None,
    target: Path | None,
) -> PlanResult:

    rules, objective = current_rules(), read_objective(given) if given else None
    if runs:
        unit = unit or (objective.statistics.unit if objective else None)
        noise = measured_noise(rules, runs[0].run, runs[1].run if runs[1:] else None, unit)
    else:
        cases = question.cases or 1
        noise = stated_noise(flip_rate or 0, cases, question.trials or 1, cases)
    starter = starter_objective(noise, question, estimated=bool(runs))
    starter |= {"statistics": {"unit": unit}} if unit else {}
    objective = objective or Objective.model_validate(starter)
    result = make_plan(rules, noise, [imported.run for imported in runs], objective, question)
    if target:
        outputs.check_output(target, folder=False)
        is_yaml = target.suffix.lower() in (".yaml", ".yml")
        text = dump_yaml(starter) if is_yaml else json.dumps(starter, indent=2) + "\n"
        disk.write_file(target, text.encode())
    notices = dict.fromkeys([*(n for imported in runs for n in imported.notices), *result.warnings])
    written = model_labelled_notices(case.tags for each in runs[:1] for case in each.run.cases)
    return result.model_copy(
        update={"objective_file": target and str(target), "warnings": [*notices, *written]}
    )


def in_workspace(
    workspace: Workspace,
    runs: Results | None,
    flip_rate: float | None,
    question: Question,
    *,
    dry_run: bool,
) -> PlanResult:

    with nullcontext() if dry_run else workspace.transaction():
        state = workspace.state
        submission = submit(workspace, runs, "validation") if runs else None
        noise, fitted = (
            noise_of(workspace, submission)
            if submission
            else (noise_at(workspace, flip_rate or 0), [])
        )
        result = make_plan(workspace.rules, noise, fitted, workspace.objective, question)
        notices = [*(submission.notes if submission else []), *result.warnings]
        notices += provenance_notices(workspace, "validation")
        if not dry_run:
            state.require_open()
            workspace.commit(
                NoiseRecorded(rules=workspace.rules.version, evidence=submission, noise=noise)
            )
        return result.model_copy(
            update={"warnings": notices, "head": workspace.head, "experiment_status": state.status}
        )


# Dividing a case file, and writing its splits and their manifest into a folder.

_MANIFEST = "manifest.json"
_FEW_UNITS = 20
_OFF_TARGET = 0.1


@refusing
def split(
    cases: PathLike, output: PathLike, *, ratios: Sequence[float] = (20, 40, 40), seed: int = 0
) -> SplitResult:
    """Write train, validation and test files and a manifest into the new folder `output`."""
    if len(ratios) != 3 or not all(0 <= r <= limits.MAGNITUDE for r in ratios) or not sum(ratios):
        raise Refusal(
            "usage_error", "--ratios takes three shares (train, validation, test): 20,40,40."
        )
    shares = {name: ratio / sum(ratios) for name, ratio in zip(SPLITS, ratios, strict=True)}
    folder = path_of(output)
    outputs.check_output(folder, folder=True, in_skill=True)
    source = read_case_file(path_of(cases))
    assigned = assign(source.cases, shares, seed)
    placed = [case.in_split(assigned[case.id]) for case in source.cases]
    names = {name: name + source.suffix for name in SPLITS if name in assigned.values()}
    files, parts = {}, {}
    for name, file_name in names.items():
        own = [case for case in placed if case.split == name]
        for written, data in source.subset(name, {case.id for case in own}).items():
            files[written] = File(data)
        parts[name] = SplitPart(
            file=str(folder / file_name),
            cases=len(own),
            families=len(groups_of(own)),
            tags=dict(sorted(Counter(tag for case in own for tag in case.tags).items())),
        )
    entries = sorted((case.entry() for case in placed), key=lambda entry: entry.id)
    manifest = Manifest(
        schema_version=1,
        kind="split_manifest",
        fingerprint=manifest_fingerprint(entries),
        seed=seed,
        ratios=shares,
        files=names,
        cases=entries,
    )
    files[_MANIFEST] = File(json.dumps(manifest.to_json(), indent=1).encode() + b"\n")
    near = near_duplicates(placed)
    blank = [case.id for case in placed if not case.input.strip()]
    unseen = Notice(
        code="no_input", message=f"No `input` to check for duplicates in {join_truncated(blank)}."
    )
    copies = copies_for(source, path_of(cases), folder, taken=files)
    outputs.write_folder(folder, Package.of(copies.files | files))
    return SplitResult(
        event="split",
        warnings=[*_notices(parts, shares, near), *[unseen] * bool(blank), *copies.notices],
        manifest=str(folder / _MANIFEST),
        fingerprint=manifest.fingerprint,
        splits=parts,
        near_duplicate_count=near.count_found,
        near_duplicates=near.closest,
    )


def _notices(
    parts: Mapping[Split, SplitPart], shares: Mapping[Split, float], near: NearDuplicates
) -> Iterator[Notice]:
    if near.count_found:
        message = (
            f"{count(near.count_found, 'pair')} of cases in different splits have nearly the same "
            "input. If they are variants of one task, give them one `family` and split again."
        )
        yield Notice(code="near_duplicates", message=message)
    if not near.exhaustive:
        message = (
            "The file is large, so only inputs that start, end or are worded alike were compared."
        )
        yield Notice(code="near_duplicates_sampled", message=message)
    total = sum(part.cases for part in parts.values())
    for name, part in parts.items():
        if abs(part.cases / total - shares[name]) > _OFF_TARGET:
            message = (
                f"The {name} split has {part.cases / total:.0%} of the cases, not "
                f"{shares[name]:.0%}, because families stay whole and a `split` that a case names "
                "is kept."
            )
            yield Notice(code="unbalanced_split", message=message)
        if name != "train" and part.families < _FEW_UNITS:
            message = (
                f"The {name} split has {count(part.families, 'independent unit')}, so only a very "
                "large gain can show. `plan` says how many you need."
            )
            yield Notice(code="small_split", message=message)
