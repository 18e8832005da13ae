"""`show`: one version's cases and trials. A look at validation cases is recorded first."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.base.gc_pause import gc_paused
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.base.shell_quoting import Word, command
from skillratchet.contracts.evaluation import PairwiseGrader
from skillratchet.contracts.nights import ShownCase, ShowResult
from skillratchet.contracts.runs import Split
from skillratchet.experiment.exposure import record_shown_cases
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.effect import can_be_significant
from skillratchet.gate.thresholds import is_modelled, validation_thresholds
from skillratchet.report.stored_trials import JournalTrials, imported_trials, texts_of
from skillratchet.trials.stored_output import shown_case
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import named

_SEALED = "Sealed test cases are never shown"
_ABOUT_IMPORTS = (
    "Of imported results, a workspace keeps each verdict, and the output if the file had it. "
    "Reasons, files and tool calls are in the evaluator's own logs."
)
_CHECK_INSTEAD = (
    "Too few cases fail for any edit to pass the gate. Edit the skill and run `check`, which can "
    "show that it helps on these cases, or draft more with `cases grow`."
)


@dataclass(frozen=True, kw_only=True)
class ShowRequest:
    version: str
    failures: bool
    case_ids: list[str]
    split: Split | None
    path: Path
    """The workspace as the user named it. It may be a zip."""
    objective_file: Path | None


@gc_paused()
def show(workspace: Workspace, request: ShowRequest) -> ShowResult:
    if request.split not in (None, "train", "validation"):
        message = f"--split takes train or validation. {_SEALED}, even after the final test."
        raise Refusal("usage_error", message)
    state, evaluation = workspace.state, workspace.objective.evaluation
    version = state.version(request.version)
    name = (state.best_id or "baseline") if request.version == "best" else request.version
    name = name if name == "baseline" or name in state.candidates else state.name_of(version)
    imported = imported_trials(workspace, version.fingerprint)
    journal = JournalTrials(workspace, evaluation) if evaluation else None
    measured = journal.of_version(version.fingerprint) if journal else {}
    splits = _splits(workspace, imported)
    split, wanted = _chosen(splits, request)
    was_run = {*imported, *measured}
    ids = [case_id for case_id in wanted if case_id in was_run]

    texts, notices = texts_of(workspace, ids, request.objective_file)
    cases = []
    for case_id in ids:
        case = ShownCase(id=case_id, input=None, trials=[])
        case = shown_case(texts[case_id], []) if case_id in texts else case
        trials = [trial.shown() for trial in imported.get(case_id, [])]
        if journal:
            trials += (journal.shown(stored, case) for stored in measured.get(case_id, []))
        cases.append(case.model_copy(update={"split": splits[case_id], "trials": trials}))
    cases.sort(key=lambda case: case.passes / case.attempts)
    shown = _failures(cases) if request.failures else cases

    if any(case.id in imported for case in shown):
        notices.append(Notice(code="imported_results", message=_ABOUT_IMPORTS))
    notices += _record_look(workspace, request, version.fingerprint, cases, shown)
    next_step = None if cases else _next_step(workspace, request, name, splits, was_run)
    is_open = evaluation and state.status == "optimizing" and request.path.is_dir()
    can_mend = is_open and version == state.best and any(c.passes < c.attempts for c in shown)
    if can_mend and _too_few_fail(workspace, splits, cases):
        can_mend, next_step = False, _CHECK_INSTEAD
    return ShowResult(
        event="shown",
        warnings=notices,
        head=workspace.head,
        version=name,
        fingerprint=version.fingerprint,
        split=split,
        summary=_summary(name, split, cases, len(wanted)),
        cases=shown,
        in_full=bool(request.case_ids),
        next_step=next_step,
        edit_steps=_edit_steps(request.path) if can_mend else [],
    )


def _splits(workspace: Workspace, imported: Iterable[str]) -> dict[str, Split]:
    """Every case that may be shown. A case that is not listed here is never read."""
    registry = workspace.registry
    sealed = {entry.id for entry in registry.test.cases}
    splits: dict[str, Split] = {entry.id: "train" for entry in registry.for_the_search}
    if workspace.state.has_one_holdout:
        return splits
    splits |= {entry.id: "validation" for entry in validation_cases(workspace)}
    if workspace.state.start.evidence:  # imported results then decided what was registered
        for case in workspace.kept_cases().values():
            if case.split != "test" and text_digest(case.id) not in sealed:
                splits.setdefault(case.id, case.split)
    for case_id in imported:  # a report's observations are registered nowhere
        splits.setdefault(case_id, "validation")
    return splits


def _chosen(splits: Mapping[str, Split], request: ShowRequest) -> tuple[Split | None, list[str]]:
    """Validation cases are chosen only by name, by --split, or where there are no others."""
    if not request.case_ids:
        split = request.split or ("train" if "train" in splits.values() else "validation")
        return split, [case_id for case_id in splits if splits[case_id] == split]
    if not all(case_id in splits for case_id in request.case_ids):
        # A sealed id gets the very answer that a wrong one does, so that guessing tells nothing.
        known = join_truncated(splits, 8) or "none is known"
        raise Refusal(
            "usage_error", f"--case must name a train or validation case ({known}). {_SEALED}."
        )
    for case_id in request.case_ids:
        if request.split not in (None, splits[case_id]):
            raise Refusal(
                "usage_error", f"{case_id} is a {splits[case_id]} case. Leave out --split."
            )
    first, *others = {splits[case_id] for case_id in request.case_ids}
    return None if others else first, request.case_ids


def _too_few_fail(
    workspace: Workspace, splits: Mapping[str, Split], cases: Iterable[ShownCase]
) -> bool:
    """Whether mending every validation case that is not seen to pass would still prove nothing."""
    objective = workspace.objective
    thresholds = validation_thresholds(workspace.rules, objective)
    passing = {case.id for case in cases if case.passes == case.attempts}
    others = sum(splits[name] == "validation" for name in splits.keys() - passing)
    can_pass = can_be_significant(others, objective.statistics.test, thresholds.alpha)
    is_gated = not objective.tie_breaker and not workspace.state.has_one_holdout
    return is_modelled(thresholds) and is_gated and not can_pass


def _failures(cases: Iterable[ShownCase]) -> list[ShownCase]:
    """The trials that failed or got no verdict."""
    return [
        case.model_copy(update={"trials": failed, "hidden_passes": case.passes})
        for case in cases
        if (failed := [trial for trial in case.trials if not trial.passed])
    ]


def _record_look(
    workspace: Workspace,
    request: ShowRequest,
    fingerprint: str,
    cases: Sequence[ShownCase],
    shown: Sequence[ShownCase],
) -> list[Notice]:
    """Record a look at validation cases. Even their count shows how a candidate did."""
    held_out = [case for case in cases if case.split == "validation"]
    if not held_out:
        return []
    if request.path.is_file():
        raise Refusal(
            "usage_error",
            "A look at validation cases must be recorded, and a zip cannot be written. Unpack "
            f"{request.path}, and name the folder.",
        )
    return record_shown_cases(
        workspace,
        "show",
        (case.id for case in shown if case.split == "validation"),
        fingerprint=fingerprint,
        candidates={trial.run.partition(" ")[0] for case in held_out for trial in case.trials},
    )


def _summary(name: str, split: Split | None, cases: Sequence[ShownCase], wanted: int) -> str:
    noun = f"{split} case" if split else "case"
    if not cases:
        return f"{name} has no results on {count(wanted, noun) if wanted else f'any {noun}'}."
    failing = sum(any(trial.passed is False for trial in case.trials) for case in cases)
    gaps = sum(any(trial.passed is None for trial in case.trials) for case in cases)
    parts = [f"{name} failed a trial on {failing:,} of {count(len(cases), noun)}."]
    if not failing and not gaps:
        parts = [f"{name} passed every trial on {count(len(cases), noun)}."]
    if gaps:
        parts.append(f"A trial has no verdict on {count(gaps, 'case')}.")
    if wanted > len(cases):
        parts.append(f"It has not run on {wanted - len(cases):,} more.")
    return " ".join(parts)


def _next_step(
    workspace: Workspace,
    request: ShowRequest,
    name: str,
    splits: Mapping[str, Split],
    was_run: set[str],
) -> str:
    split, wanted = _chosen(splits, request)
    split = split or "train"
    evaluation, candidate = workspace.objective.evaluation, workspace.state.candidates.get(name)
    if splits and not wanted:
        step = f"This experiment has no {split} case."
    elif evaluation is None:
        step = (
            "The objective has no `evaluation`, so the only results are those that `init` and "
            "`decide` import case by case."
        )
    else:
        words: list[Word] = ["evaluate", name, "--split", split]
        if isinstance(evaluation.grader, PairwiseGrader):
            is_staged = candidate and candidate.status == "staged"
            sides = ["--candidate-id", name] if is_staged else ["--aa", "--no-record"]
            words = ["diagnose", name] if split == "train" else ["evaluate", *sides]
        step = f"Run `{command(*words, '--workspace', request.path)}`, and then this again."
    for other in {splits[case_id] for case_id in was_run & splits.keys()} - {split}:
        recorded = ", and that look is recorded" if other == "validation" else ""
        step += f" `--split {other}` shows the results that it has{recorded}."
    return step


def _edit_steps(workspace: Path) -> list[str]:
    """Copy the best version to a new folder beside the workspace, and try what it then holds."""
    ideas = named(workspace).with_name(f"{named(workspace).name}.ideas")
    copies = (ideas / f"edit-{n}" for n in itertools.count(1))
    copy = next(place for place in copies if not place.exists())
    return [
        command("checkout", "best", "--workspace", workspace, "--output", copy),
        command("run", "--workspace", workspace, "--candidates", ideas),
    ]
