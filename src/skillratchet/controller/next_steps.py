"""What to do next, as commands to paste. `State.move` decides; this fills in the words and paths.

No purpose holds a user's text. Where a command needs a file that only the user can supply, it has
an obvious name, and the purpose says what that stands for.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from skillratchet.contracts.outputs import NextStep
from skillratchet.controller.steps import agents, successors
from skillratchet.controller.steps.evidence import missing_evidence
from skillratchet.controller.steps.places import SKILL, Places
from skillratchet.formats.shell import Word, command, typed
from skillratchet.workspace import ledger
from skillratchet.workspace.folder import BASELINE, BEST, candidate_copy
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import Move

_Steps = Iterator[NextStep]
_A_NIGHT = 2000
"""The most calls that a night is offered, unless three validations take more."""


def next_steps(workspace: Workspace, path: Path, proposer: Sequence[Word] = ()) -> list[NextStep]:
    """The first is the one to take. `path` is the workspace, or its zip, as the user named it.

    `proposer` has the flags of a night that has just ended, if its proposer has more to offer.
    """
    places = Places(workspace, path, proposer)
    if path.is_file():
        return list(_for_a_zip(places))
    return [*_MOVES[workspace.state.move](places), *_for_the_draft(places)]


def _for_a_zip(places: Places) -> _Steps:
    import zipfile

    yield NextStep(
        purpose="Check that this record is whole, and that every decision follows from it.",
        commands=[command("audit", *places.flag)],
    )
    with zipfile.ZipFile(places.path) as archive:
        names = map(PurePosixPath, archive.namelist())
        found = [name.parts[:-1] for name in names if name.name == ledger.FILE]
    folder = places.new("unpacked")
    # As zipfile does when it unpacks.
    root = folder.joinpath(*(part for part in min(found, key=len) if part.strip("./")))
    yield NextStep(
        purpose="To take the skill or to go on, unpack the zip. `status` then says how.",
        commands=[
            typed("python3", "-m", "zipfile", "-e", places.path, folder),
            command("audit", "--workspace", root, "--repair"),
            command("status", "--workspace", root),
        ],
    )


def _ship(places: Places) -> _Steps:
    workspace, skill = places.workspace, places.skill
    best, baseline = map(workspace.package, (workspace.state.best, workspace.state.baseline))
    check = command("audit", *places.flag, "--skill", skill)
    patch = command("diff", *places.flag, "--format", "text")
    stand_in = f" {successors.YOUR_SKILL}." * (skill == SKILL)
    changed = [name for name, entry in best.entries.items() if baseline.entries.get(name) != entry]
    if skill != SKILL and changed and all(_holds(skill / n, best.content(n)) for n in changed):
        yield NextStep(
            purpose="Your skill has the change. Check that it is the very version that passed.",
            commands=[check],
        )
    elif any(best.text(name) is None for name in changed):
        yield NextStep(
            purpose="Ship it: write out the version that passed, and put it in your skill's place.",
            commands=[command("checkout", "best", *places.flag, "--output", places.new("best"))],
        )
    else:
        yield NextStep(
            purpose="Ship it: apply the change to your skill, and check that the result is the "
            f"version that passed.{stand_in}",
            commands=[f"{patch} | {typed('patch', '-p1', '-d', skill)}", check],
        )
    yield successors.with_new_cases(
        places, "To improve it further, start a new experiment, which needs new test cases"
    )


def _holds(file: Path, content: bytes | None) -> bool:
    try:
        return file.is_file() and file.read_bytes() == content
    except OSError:
        return False


def _keep_the_baseline(places: Places) -> _Steps:
    yield successors.with_new_cases(
        places,
        "Keep the skill as it was: to try again, start a new experiment with new test cases",
    )
    yield NextStep(purpose="See the change that failed.", commands=[command("diff", *places.flag)])


def _finish_the_test(places: Places) -> _Steps:
    if places.workspace.state.opened[0].evidence.origin == "measured":
        purpose = "Finish the final test. Only the calls that are still missing are made."
        yield _calling(places, purpose, *_finalize(places))
        return
    flags, names = _evidence(places, "test-baseline", "test-best")
    yield NextStep(
        purpose="Finish the final test: rerun only the cases that have no result, and put them "
        f"with the results that you have in {names}.",
        commands=[command(*_finalize(places), *flags)],
    )


def _decide(places: Places) -> _Steps:
    name = places.workspace.state.waiting[0]
    words: list[Word] = ["decide", *places.flag, "--candidate-id", name]
    if places.workspace.objective.evaluation:
        yield _calling(places, f"Find out whether {name} beats the best version.", *words)
        return
    flags, names = _evidence(places, "best", name)
    yield NextStep(
        purpose=f"Run your validation cases on `{BEST}` and `{candidate_copy(name)}` in the "
        f"workspace. Save the results as {names}, and have {name} decided.",
        commands=[command(*words, *flags)],
    )


def _test(places: Places) -> _Steps:
    if lacking := list(missing_evidence(places)):
        yield from lacking
    else:
        yield _final_test(places)
    if places.workspace.state.stop:
        why = "Or look for more edits first, in a new experiment that keeps the best version"
        yield successors.on_the_same_cases(places, why)
    else:
        yield _more_edits(places, "Or first try")


def _final_test(places: Places) -> NextStep:
    purpose = "Take the final test, which can be taken only once"
    if places.workspace.objective.evaluation:
        then = "If the best version passes, it is written out for you to ship."
        return _calling(places, f"{purpose}. {then}", *_finalize(places))
    flags, names = _evidence(places, "test-baseline", "test-best")
    return NextStep(
        purpose=f"{purpose}. Run your test cases on `{BASELINE}` and `{BEST}` in the workspace, "
        f"and save the results as {names}.",
        commands=[command(*_finalize(places), *flags)],
    )


def _add_a_test(places: Places) -> _Steps:
    yield successors.with_new_cases(
        places,
        "No case was set aside for a final test, so carry the best version on with more cases",
    )
    yield NextStep(
        purpose="See the change, which has passed validation but no final test.",
        commands=[command("diff", *places.flag)],
    )
    if not places.workspace.state.stop:
        yield _more_edits(places, "Or first try")


def _start_again(places: Places) -> _Steps:
    why = "This search has ended with nothing proven, so go on in a new experiment"
    state = places.workspace.state
    # The same cases would turn the draft down again.
    if state.pool.draft:
        yield successors.with_new_cases(places, f"{why} with more cases")
    else:
        yield successors.on_the_same_cases(places, why)


def _search(places: Places) -> _Steps:
    state = places.workspace.state
    yield _more_edits(places, "Try")
    if state.objective.evaluation and places.workspace.registry.train and not _proposer(places):
        yield _calling(
            places,
            "Or have a model try edits overnight. This needs Claude Code; `codex` works too.",
            *_night(places, ["--proposer", "claude"]),
        )
    if state.has_an_edit and not state.lacks_a_test:
        yield next(missing_evidence(places), None) or _final_test(places)


def _more_edits(places: Places, opening: str) -> NextStep:
    state = places.workspace.state
    has_tried = bool(state.candidates or state.pool.edits)
    if proposer := _proposer(places):
        purpose = f"{opening} {'more ' * has_tried}edits unattended, up to a cap on calls."
        return _calling(places, purpose, *_night(places, proposer))
    copy = places.new("edit")
    return NextStep(
        purpose=f"{opening} {'another' if has_tried else 'an'} edit: make a copy and change it, "
        "then stage it with your own reason.",
        commands=[
            command("checkout", "best", *places.flag, "--output", copy),
            _stage(places.path, copy, "Why this should help"),
        ],
    )


def _for_the_draft(places: Places) -> _Steps:
    state = places.workspace.state
    if state.pool.draft is None or state.opened or state.verdict:
        return
    if not state.stop:
        yield NextStep(
            purpose="See the draft's edits, which are likely to help but are not proven.",
            commands=[command("diff", "best", "draft", *places.flag)],
        )
        return
    copy = places.new("draft")
    retest = ["--new-evidence", "A new experiment"] * bool(state.draft_tries)
    yield NextStep(
        purpose="Once the new experiment has begun, you can try the unproven draft there.",
        commands=[
            command("checkout", "draft", *places.flag, "--output", copy),
            _stage(places.successor, copy, "The earlier experiment's draft", *retest),
        ],
    )


def _stage(workspace: Path, copy: Path, hypothesis: str, *more: Word) -> str:
    flags: list[Word] = ["--candidate-root", copy, "--hypothesis", hypothesis]
    return command("stage", "--workspace", workspace, *flags, *more)


def _proposer(places: Places) -> Sequence[Word]:
    """With no train case, a model would be guessing."""
    workspace = places.workspace
    model = agents.proposer_of(workspace.objective)
    return places.proposer or (["--proposer", model] if model and workspace.registry.train else [])


def _night(places: Places, proposer: Sequence[Word]) -> list[Word]:
    validation = 2 * places.workspace.state.start.valid_pairs
    calls = max(min(10 * validation, _A_NIGHT), 3 * validation)
    return ["run", *places.flag, *proposer, "--max-calls", calls]


def _finalize(places: Places) -> list[Word]:
    return ["finalize", *places.flag, "--output", places.new("improved")]


def _calling(places: Places, purpose: str, *words: Word) -> NextStep:
    """A step that makes calls needs the cases, which lie outside the workspace."""
    flags = agents.jobs_for(places.workspace.objective)
    if places.cases and not places.cases.exists():
        purpose += " The objective has moved: give its place for `path/to/objective.yaml`."
        flags += ["--objective", "path/to/objective.yaml"]
    return NextStep(purpose=purpose, commands=[command(*words, *flags)])


def _evidence(places: Places, parent: str, candidate: str) -> tuple[list[Word], str]:
    """The flags for evidence in the form that this experiment has had, and its files in words."""
    if places.workspace.state.first_report:
        return ["--report", f"{candidate}.json"], f"the paired report `{candidate}.json`"
    return (
        ["--parent-results", f"{parent}.csv", "--candidate-results", f"{candidate}.csv"],
        f"`{parent}.csv` and `{candidate}.csv`",
    )


_MOVES: dict[Move, Callable[[Places], _Steps]] = {
    "ship": _ship,
    "keep_the_baseline": _keep_the_baseline,
    "finish_the_test": _finish_the_test,
    "decide": _decide,
    "test": _test,
    "add_a_test": _add_a_test,
    "start_again": _start_again,
    "search": _search,
}
