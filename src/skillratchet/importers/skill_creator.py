"""skill-creator's results: iteration folders, and the `benchmark.json` that is made from one.

Each eval counts once, though models often leave copies of its folder. A run passes when all its
expectations do, and a run with no grading counts as broken.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.importers.result_format import (
    Folder,
    Request,
    ResultRow,
    Results,
    invalid,
    tags_of,
)
from skillratchet.importers.skill_creator_gradings import (
    Grading,
    Wording,
    is_rewording,
    read_grading,
    usual_wording,
    wording_of,
)

_GRADINGS = ("grading.json", "outputs/grading.json")
_METADATA = "eval_metadata.json"
_RUN = re.compile(r"run[-_]?([0-9]+)")
_NUMBERED = re.compile(r"eval-[0-9]+")

_RunKey = tuple[str, str, int]
"""A run's eval, configuration and number."""


@dataclass(frozen=True)
class _RunFiles:
    grading: Any = None
    timing: Any = None
    fault: Refusal | None = None
    """Why a file could not be read. It matters only if this run's arm is chosen."""


@dataclass(frozen=True)
class _Eval:
    id: str
    path: Path
    about: dict[str, Any]
    runs: dict[tuple[str, int], _RunFiles]
    """By configuration and run number."""
    copies: tuple[str, ...] = ()
    """The other folders that hold this eval."""

    @property
    def prompt(self) -> str:
        return text_of(self.about.get("prompt"))

    @property
    def gradings(self) -> dict[tuple[str, int], Any]:
        return {key: run.grading for key, run in self.runs.items() if run.grading is not None}


@dataclass(frozen=True)
class _GradedRun:
    graded: tuple[object, ...] = ()
    """What holds the run's grading: the first of these that has one."""
    usage: dict[str, float] = field(default_factory=dict)


def is_folder(root: Path) -> bool:
    return bool(_eval_folders(root))


def read_folder(folder: Folder, request: Request) -> Results:
    evals = {found.id: found for found in _read_evals(folder)}
    files = {(e.id, *key): run for e in evals.values() for key, run in e.runs.items()}
    arms = {arm for (_, arm, _), run in files.items() if run.grading is not None or run.fault}
    arm = request.choose_arm(sorted(arms))
    reached = {name for name, configuration, _ in files if configuration == arm}
    runs = {(name, arm, 1): _GradedRun() for name in evals if name not in reached}
    for key, run in files.items():
        if run.fault and key[1] == arm:
            raise run.fault
        usage = numbers(
            duration_ms=dig(run.timing, "duration_ms"),
            tokens=dig(run.timing, "total_tokens"),
            tool_calls=dig(run.grading, "execution_metrics", "total_tool_calls"),
        )
        runs[key] = _GradedRun((run.grading,), usage)
    results = _results_of(runs, arm, evals, request)
    if copies := [name for found in evals.values() for name in found.copies]:
        message = (
            f"{request.source}: another folder holds the same eval as {join_truncated(copies)}. "
            "Each run counts once."
        )
        results.notices.append(Notice(code="copies_ignored", message=message))
    return results


def is_document(document: object) -> bool:
    runs = dig(document, "runs")
    return isinstance(runs, list) and (
        dig(document, "run_summary") is not None or any(dig(run, "configuration") for run in runs)
    )


def read_document(document: dict[str, Any], folder: Folder, request: Request) -> Results:
    arm = request.choose_arm(text_of(run["configuration"]) for run in document["runs"])
    # The file holds no prompts. Where its folder is still around it, that does.
    evals = {found.id: found for found in _read_evals(folder, strict=False)}
    listed: dict[_RunKey, dict[str, Any]] = {}
    for run in document["runs"]:
        name = (
            text_of(run.get("eval_id")) or text_of(run.get("eval_name")) or text_of(run["eval_id"])
        )
        key = name, text_of(run["configuration"]), run.get("run_number") or 1
        if listed.setdefault(key, run) != run and key[1] == arm:
            raise request.invalid(
                f"{arm} lists run {key[2]} of eval {key[0]} twice, with other results",
            )
    runs = {key: _listed_run(run, evals.get(key[0]), key) for key, run in listed.items()}
    planned = {(name, number) for name, _, number in listed}
    planned |= {(name, 1) for name in _never_run(document, listed, evals)}
    # A run number that this arm never reached is a smaller design, not a run that broke.
    reached = {number for _, configuration, number in listed if configuration == arm}
    for name, number in planned:
        if number in reached:
            runs.setdefault((name, arm, number), _GradedRun())
    results = _results_of(dict(sorted(runs.items())), arm, evals, request)
    model = text_of(dig(document, "metadata", "executor_model"))
    results.model = None if model.startswith("<") else model or None
    return results


def _eval_folders(root: Path) -> list[Path]:
    """Each eval's folder holds a folder per configuration, with or without a `run-N` level.

    `root` can be any folder that holds a `benchmark.json`, so what cannot be opened is passed over.
    """
    for parent in (root / "runs", root):
        found = [
            path
            for path in sorted(parent.glob("*"))
            if os.path.exists(path / _METADATA)
            or any(_grading_in(run) for arm in path.glob("*") for run in _run_folders(arm).values())
        ]
        if found:
            break
    return found


def _read_evals(folder: Folder, *, strict: bool = True) -> list[_Eval]:
    """Copies of an eval that disagree are refused. Unless `strict`, the first one is used."""
    by_id = defaultdict(list)
    read = [_read_eval(folder, path) for path in _eval_folders(folder.root)]
    for found in _with_copies_renamed(read):
        by_id[found.id].append(found)
    evals = []
    for sharing in by_id.values():
        if len({found.prompt for found in sharing} - {""}) > 1:
            # These are different evals that were given one id.
            evals += [replace(found, id=found.path.name) for found in sharing]
        else:
            evals.append(_merged(sharing, strict))
    return evals


def _grading_in(run: Path) -> Path | None:
    return next((run / name for name in _GRADINGS if os.path.exists(run / name)), None)


def _run_folders(arm: Path) -> dict[int, Path]:
    numbered = {
        int(found[1]): path
        for path in sorted(arm.glob("run*"))
        if (found := _RUN.fullmatch(path.name))
    }
    if len(numbered) < 2 and _grading_in(arm) and not any(map(_grading_in, numbered.values())):
        return {1: arm}
    return numbered or {1: arm}


def _read_eval(folder: Folder, path: Path) -> _Eval:
    about = folder.json(path / _METADATA) or {}
    runs = {
        (arm.name, number): _run_files(folder, run)
        for arm in sorted(path.iterdir())
        if arm.is_dir()
        for number, run in _run_folders(arm).items()
    }
    return _Eval(
        text_of(about.get("eval_id")) or path.name.removeprefix("eval-"), path, about, runs
    )


def _run_files(folder: Folder, run: Path) -> _RunFiles:
    try:
        grading = _grading_in(run)
        return _RunFiles(grading and folder.json(grading), folder.json(run / "timing.json"))
    except Refusal as fault:
        return _RunFiles(fault=fault)


def _with_copies_renamed(evals: list[_Eval]) -> list[_Eval]:
    """Gives a folder with no `eval_id` the id of the one folder that it is a copy of.

    The aggregator reads only `eval-N`, so models copy each named folder to one. Two evals can have
    equal gradings too, so the match must be the only one, and be across the two kinds of name.
    """
    kinds = defaultdict(list)
    for found in evals:
        if content := [[*key, grading] for key, grading in sorted(found.gradings.items())]:
            kinds[json.dumps(content, sort_keys=True)].append(found)
    ids = {}
    for alike in kinds.values():
        numbered = Counter(bool(_NUMBERED.fullmatch(found.path.name)) for found in alike)
        if numbered != {True: 1, False: 1} or len({found.prompt for found in alike} - {""}) > 1:
            continue
        first, second = sorted(
            alike, key=lambda e: ("eval_id" not in e.about, not _NUMBERED.fullmatch(e.path.name))
        )
        if "eval_id" not in second.about:
            ids[second.path] = first.id
    return [replace(found, id=ids.get(found.path, found.id)) for found in evals]


def _merged(sharing: list[_Eval], strict: bool) -> _Eval:
    first, *others = sharing
    runs, about = dict(first.runs), first.about
    for other in others:
        about = {**other.about, **{key: value for key, value in about.items() if value}}
        for (arm, number), run in other.runs.items():
            kept = runs.get((arm, number), run)
            graded = [each.grading for each in (kept, run) if each.grading is not None]
            if strict and graded[1:] and _outcome(graded[0], first) != _outcome(graded[1], other):
                raise invalid(
                    str(first.path.parent),
                    f"{first.path.name} and {other.path.name} are both eval {first.id}, but grade "
                    f"run {number} of {arm} differently. Remove the folder that is out of date",
                )
            grading = run.grading if kept.grading is None else kept.grading
            runs[arm, number] = _RunFiles(
                grading, kept.timing or run.timing, kept.fault or run.fault
            )
    return _Eval(first.id, first.path, about, runs, tuple(other.path.name for other in others))


def _outcome(grading: object, owner: _Eval) -> object:
    read = read_grading(grading, str(owner.path))
    return read.score, read.wording


def _results_of(
    runs: dict[_RunKey, _GradedRun], arm: str, evals: dict[str, _Eval], request: Request
) -> Results:
    """The rows of one arm. Other arms' runs help to settle each eval's wording."""
    gradings: dict[str, dict[tuple[str, int], Grading]] = defaultdict(dict)
    for (name, configuration, number), run in runs.items():
        try:
            gradings[name][configuration, number] = _grading(run, _place(request, name, number))
        except Refusal:
            if configuration == arm:
                raise
    threshold = 1 if request.selection.pass_at is None else request.selection.pass_at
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
            row = ResultRow(
                case_id=name,
                passed=None if grading.score is None else grading.score >= threshold,
                trial=number,
                error="not graded" if grading.score is None else None,
                values=runs[name, arm, number].usage | numbers(score=grading.score),
                input=text_of(about.get("prompt")),
                files=tags_of(about.get("files") or about.get("input_files")),
                rubric=wording if grading.binding else (),
                place=_place(request, name, number),
            )
            rows.append(row)
    grader = request.grader("expectations")
    notices = list(_wording_notices(f"{request.source}, {arm}", retyped, changed))
    return Results("skill-creator", rows, arm=arm, grader=grader, notices=notices)


def _place(request: Request, name: str, number: int) -> str:
    return f"{request.source}, eval {name}, run {number}"


def _grading(run: _GradedRun, place: str) -> Grading:
    for document in run.graded:
        grading = read_grading(document, place)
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


def _listed_run(run: dict[str, Any], found: _Eval | None, key: _RunKey) -> _GradedRun:
    files = found.runs.get(key[1:], _RunFiles()) if found else _RunFiles()
    seconds = dig(run, "result", "time_seconds")
    # `result.tokens` is left out: the aggregator puts a character count there in some runs.
    usage = numbers(
        duration_ms=seconds and round(1000 * seconds, 3),
        tool_calls=dig(run, "result", "tool_calls"),
        tokens=dig(files.timing, "total_tokens"),
    )
    # The aggregator finds nothing in a grading with other keys, so the grading's file is tried too.
    return _GradedRun(({**run, "summary": run.get("result"), "result": None}, files.grading), usage)


def _never_run(
    document: dict[str, Any], listed: dict[_RunKey, dict[str, Any]], evals: dict[str, _Eval]
) -> list[str]:
    """The entries of `evals_run` that have no run. An entry may be an id, a name or a folder."""
    stated = dig(document, "metadata", "evals_run")
    entries = {_entry(entry) for entry in stated} if isinstance(stated, list) else set()
    ids = {name for name, _, _ in listed}
    known = set(ids)
    for (name, _, _), run in listed.items():
        title = text_of(run.get("eval_name"))
        known |= {title, f"{name} {title}"}
    for found in (evals[name] for name in ids & evals.keys()):
        known |= {found.path.name, text_of(found.about.get("eval_name"))}
    known = set(map(_name_key, known))
    unknown = sorted(entry for entry in entries if _name_key(entry) not in known)
    unmatched = len(ids) - (len(entries) - len(unknown))
    if unmatched <= 0:
        return unknown
    # The entries are names that the runs do not carry, so only their number can show a lost eval.
    return [f"unknown eval {n + 1}" for n in range(len(unknown) - unmatched)]


def _entry(entry: object) -> str:
    keys = ("eval_id", "id", "eval_name", "name")
    return next(filter(None, (text_of(dig(entry, key)) for key in keys)), text_of(entry))


def _name_key(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold()).strip().removeprefix("eval ")
