"""What to do next, as commands to paste. `State.move` decides, and this adds words and paths.

No purpose holds a user's text. Where a command needs a file that only the user can supply, the file
has an obvious name, and the purpose says what that stands for.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from skillratchet.base.shell_quoting import Word, command, given, typed
from skillratchet.contracts.evaluation import EndpointAgent, Evaluation, TextGrader
from skillratchet.contracts.events import Assured, TransferRecorded
from skillratchet.contracts.outputs import NextStep
from skillratchet.experiment.required_evidence import shortfall, standings
from skillratchet.report import step_arguments
from skillratchet.report.step_arguments import SKILL, StepPaths
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import BASELINE, BEST, candidate_copy
from skillratchet.workspace.state import Move

_BEFORE = "Before the final test, the objective requires"
_YOUR_SKILL = f"`{SKILL}` stands for your skill's folder"
_STAND_INS = {
    "agent.yaml": "your agent's file",
    "judge.yaml": "your judge's file",
    "user.yaml": "the file of the agent that plays the user",
    "writer.yaml": "a model, such as `claude`",
}
_FEWEST_CASES = 60
_NAMED_GRADERS = ("exact", "contains", "regex", "numeric", "json_schema")
_Steps = Iterator[NextStep]
_CALLS_A_NIGHT = 2000
"""The most calls that a night is offered, unless three validations take more."""


def next_steps(
    workspace: Workspace, path: Path, proposer: Sequence[Word] = (), also: Sequence[str] = ()
) -> list[NextStep]:
    """The first is the one to take. `path` is the workspace, or its zip, as the user named it.

    `proposer` has the flags of a night that has just ended, if its proposer has more to offer.
    `also` are the further agents that the user wants for the final test.
    """
    paths = StepPaths(workspace, path, proposer, also)
    if path.is_file():
        return list(_for_a_zip(paths))
    return [*_MOVES[workspace.state.move](paths), *_for_the_draft(paths)]


def _step(purpose: str, *commands: str) -> NextStep:
    return NextStep(purpose=purpose, commands=list(commands))


def _for_a_zip(paths: StepPaths) -> _Steps:
    import zipfile

    yield _step(
        "Check that this record is whole, and that every decision follows from it.",
        command("audit", *paths.flag),
    )
    with zipfile.ZipFile(paths.path) as archive:
        names = map(PurePosixPath, archive.namelist())
        found = [name.parts[:-1] for name in names if name.name == ledger.FILE]
    folder = paths.new("unpacked")
    # As zipfile does when it unpacks.
    root = folder.joinpath(*(part for part in min(found, key=len) if part.strip("./")))
    yield _step(
        "To take the skill or to go on, unpack the zip. `status` then says how.",
        typed("python3", "-m", "zipfile", "-e", paths.path, folder),
        command("audit", "--workspace", root, "--repair"),
        command("status", "--workspace", root),
    )


def _ship(paths: StepPaths) -> _Steps:
    workspace, skill = paths.workspace, paths.skill
    best, baseline = map(workspace.package, (workspace.state.best, workspace.state.baseline))
    check = command("audit", *paths.flag, "--skill", skill)
    patch = command("diff", *paths.flag, "--format", "text")
    stand_in = f" {_YOUR_SKILL}." if skill == SKILL else ""
    changed = [name for name, entry in best.entries.items() if baseline.entries.get(name) != entry]
    home = skill.parent if skill.is_file() else skill
    if skill != SKILL and changed and all(_file_holds(home / n, best.content(n)) for n in changed):
        yield _step(
            "Your skill has the change. Check that it is the very version that passed.", check
        )
    elif any(best.text(name) is None for name in changed):
        yield _step(
            "Ship it: write out the version that passed, and put it in your skill's place.",
            command("checkout", "best", *paths.flag, "--output", paths.new("best")),
        )
    else:
        yield _step(
            "Ship it: apply the change to your skill, and check that the result is the "
            f"version that passed.{stand_in}",
            f"{patch} | {typed('patch', '-p1', '-d', home)}",
            check,
        )
    yield _with_new_cases(
        paths, "To improve it further, start a new experiment, which needs new test cases"
    )


def _file_holds(file: Path, content: bytes | None) -> bool:
    try:
        return file.is_file() and file.read_bytes() == content
    except OSError:
        return False


def _keep_the_baseline(paths: StepPaths) -> _Steps:
    yield _with_new_cases(
        paths, "Keep the skill as it was: to try again, start a new experiment with new test cases"
    )
    yield _step("See the change that failed.", command("diff", *paths.flag))


def _finish_the_test(paths: StepPaths) -> _Steps:
    if paths.workspace.state.opened[0].evidence.origin == "measured":
        purpose = "Finish the final test. Only the calls that are still missing are made."
        yield _step_with_calls(paths, purpose, *_finalize(paths))
        return
    flags, names = _evidence(paths, "test-baseline", "test-best")
    yield _step(
        "Finish the final test: rerun only the cases that have no result, and put them "
        f"with the results that you have in {names}.",
        command(*_finalize(paths), *flags),
    )


def _decide(paths: StepPaths) -> _Steps:
    name = paths.workspace.state.waiting[0]
    words: list[Word] = ["decide", *paths.flag, "--candidate-id", name]
    if paths.workspace.objective.evaluation:
        yield _step_with_calls(paths, f"Find out whether {name} beats the best version.", *words)
        return
    flags, names = _evidence(paths, "best", name)
    yield _step(
        f"Run your validation cases on `{BEST}` and `{candidate_copy(name)}` in the "
        f"workspace. Save the results as {names}, and have {name} decided.",
        command(*words, *flags),
    )


def _test(paths: StepPaths) -> _Steps:
    if lacking := list(_missing_evidence(paths)):
        yield from lacking
    else:
        yield _final_test(paths)
    if paths.workspace.state.stop:
        why = "Or look for more edits first, in a new experiment that keeps the best version"
        yield _on_the_same_cases(paths, why)
    else:
        yield _more_edits(paths, "Or first try")


def _final_test(paths: StepPaths) -> NextStep:
    purpose = "Take the final test, which can be taken only once"
    if paths.workspace.objective.evaluation:
        then = "If the best version passes, it is written out for you to ship."
        return _step_with_calls(paths, f"{purpose}. {then}", *_finalize(paths))
    flags, names = _evidence(paths, "test-baseline", "test-best")
    return _step(
        f"{purpose}. Run your test cases on `{BASELINE}` and `{BEST}` in the workspace, "
        f"and save the results as {names}.",
        command(*_finalize(paths), *flags),
    )


def _add_a_test(paths: StepPaths) -> _Steps:
    yield _with_new_cases(
        paths,
        "No case was set aside for a final test, so carry the best version on with more cases",
    )
    yield _step(
        "See the change, which has passed validation but no final test.",
        command("diff", *paths.flag),
    )
    if not paths.workspace.state.stop:
        yield _more_edits(paths, "Or first try")


def _start_again(paths: StepPaths) -> _Steps:
    why = "This search has ended with nothing proven, so go on in a new experiment"
    state = paths.workspace.state
    # The same cases would turn the draft down again.
    if state.pool.draft:
        yield _with_new_cases(paths, f"{why} with more cases")
    else:
        yield _on_the_same_cases(paths, why)


def _search(paths: StepPaths) -> _Steps:
    state = paths.workspace.state
    yield _more_edits(paths, "Try")
    if state.objective.evaluation and paths.workspace.registry.train and not _proposer(paths):
        yield _step_with_calls(
            paths,
            "Or have a model try edits overnight. This needs Claude Code; `codex` works too.",
            *_night(paths, ["--proposer", "claude"]),
        )
    if state.has_an_edit and not state.lacks_a_test:
        yield next(_missing_evidence(paths), None) or _final_test(paths)


def _more_edits(paths: StepPaths, opening: str) -> NextStep:
    state = paths.workspace.state
    has_tried = bool(state.candidates or state.pool.edits)
    if proposer := _proposer(paths):
        purpose = (
            f"{opening} {'more edits' if has_tried else 'edits'} unattended, up to a cap on calls."
        )
        return _step_with_calls(paths, purpose, *_night(paths, proposer))
    copy = paths.new("edit")
    return _step(
        f"{opening} {'another' if has_tried else 'an'} edit: make a copy and change it, "
        "then stage it with your own reason.",
        command("checkout", "best", *paths.flag, "--output", copy),
        _stage(paths.path, copy, "Why this should help"),
    )


def _for_the_draft(paths: StepPaths) -> _Steps:
    state = paths.workspace.state
    if state.pool.draft is None or state.opened or state.verdict:
        return
    if not state.stop:
        yield _step(
            "See the draft's edits, which are not proven.",
            command("diff", "best", "draft", *paths.flag),
        )
        return
    copy = paths.new("draft")
    retest = ["--new-evidence", "A new experiment"] if state.draft_tries else []
    yield _step(
        "Once the new experiment has begun, you can try the unproven draft there.",
        command("checkout", "draft", *paths.flag, "--output", copy),
        _stage(paths.successor, copy, "The earlier experiment's draft", *retest),
    )


def _stage(workspace: Path, copy: Path, hypothesis: str, *more: Word) -> str:
    flags: list[Word] = ["--candidate-root", copy, "--hypothesis", hypothesis]
    return command("stage", "--workspace", workspace, *flags, *more)


def _proposer(paths: StepPaths) -> Sequence[Word]:
    """With no train case, a model would be guessing."""
    workspace = paths.workspace
    model = step_arguments.proposer_of(workspace.objective)
    return paths.proposer or (["--proposer", model] if model and workspace.registry.train else [])


def _night(paths: StepPaths, proposer: Sequence[Word]) -> list[Word]:
    validation = 2 * paths.workspace.state.start.valid_pairs
    if paths.workspace.state.has_one_holdout:
        validation = min(max(validation, _FEWEST_CASES), _CALLS_A_NIGHT // 3)
    calls = max(min(10 * validation, _CALLS_A_NIGHT), 3 * validation)
    return ["run", *paths.flag, *proposer, "--max-calls", calls]


def _finalize(paths: StepPaths) -> list[Word]:
    begun = [name for event in paths.workspace.state.opened for name in event.also_agents or ()]
    also = (word for name in paths.also_agents or begun for word in ("--also-agent", name))
    return ["finalize", *paths.flag, "--output", paths.new("improved"), *also]


def _step_with_calls(paths: StepPaths, purpose: str, *words: Word) -> NextStep:
    """A step that makes calls needs the cases, which lie outside the workspace."""
    flags = step_arguments.jobs_for(paths.workspace.objective)
    if paths.cases and not paths.cases.exists():
        purpose += " The objective has moved: give its place for `path/to/objective.yaml`."
        flags += ["--objective", "path/to/objective.yaml"]
    return _step(purpose, command(*words, *flags))


def _evidence(paths: StepPaths, parent: str, candidate: str) -> tuple[list[Word], str]:
    """The flags for evidence in the form that this experiment has had, and its files in words."""
    if paths.workspace.state.first_report:
        return ["--report", f"{candidate}.json"], f"the paired report `{candidate}.json`"
    return (
        ["--parent-results", f"{parent}.csv", "--candidate-results", f"{candidate}.csv"],
        f"`{parent}.csv` and `{candidate}.csv`",
    )


def _missing_evidence(paths: StepPaths) -> _Steps:
    """A step for each kind of release evidence that the best version lacks."""
    state = paths.workspace.state
    steps = {"field": _field, "verify": _verify, "review": _review, "transfer": _transfer}
    for kind in dict.fromkeys(state.objective.requires):
        if shortfall(state, kind):
            yield steps[kind](paths)


def _field(paths: StepPaths) -> NextStep:
    state = paths.workspace.state
    latest = {
        e.standing.subject: e.standing for e in state.noted(Assured) if e.requirement == "field"
    }
    unmet = [each for each in latest.values() if each.exposed]
    unmet += [each for each in standings(state, "field", state.best) if not each.met]
    if unmet:
        return _step(
            f"{_BEFORE} a field trial that passed. Its record says what is still due.",
            command("field", "record", *paths.flag, "--trial", unmet[0].subject),
        )
    return _step(
        f"{_BEFORE} a field trial. Write its contract in `contract.yaml`, and freeze it.",
        command("field", "freeze", "contract.yaml", *paths.flag),
    )


def _verify(paths: StepPaths) -> NextStep:
    copy = paths.new("best")
    return _step(
        f"{_BEFORE} that the best version meets your acceptance criteria. List them in "
        "`task.md`, and describe the agent that checks them in `verifier.yaml`.",
        command("checkout", "best", *paths.flag, "--output", copy),
        command("verify", "task.md", "--root", copy, "--agent", "verifier.yaml", *paths.flag),
    )


def _review(paths: StepPaths) -> NextStep:
    state = paths.workspace.state
    if standings(state, "review", state.best):
        return _step(
            f"{_BEFORE} a review with nothing left open. See what is still due.",
            command("review", "status", *paths.flag),
        )
    return _step(
        f"{_BEFORE} a review of the best version. Write its brief in `brief.yaml`, and freeze it.",
        command("review", "freeze", "brief.yaml", *paths.flag),
    )


def _transfer(paths: StepPaths) -> NextStep:
    state = paths.workspace.state
    runs = [run for run in state.noted(TransferRecorded) if run.version == state.best]
    if any(run.outcome == "harm" for run in runs):
        return _step(
            f"{_BEFORE} that the best version works under another agent. It did harm "
            "there, so it must be replaced: look for the cause among its changes.",
            command("diff", *paths.flag),
        )
    if not state.objective.evaluation:
        return _step(
            f"{_BEFORE} a run under another agent, which takes an `evaluation`. Add one "
            "to a copy of the objective, `new-objective.yaml`, and carry on with that.",
            _init_successor(paths, "--objective", "new-objective.yaml"),
        )
    return _step(
        f"{_BEFORE} that the best version works under another agent. Describe one in "
        "`other-agent.yaml`, and run it.",
        command("evaluate", *paths.flag, "--transfer", "other-agent.yaml"),
    )


def _init_successor(paths: StepPaths, *flags: Word) -> str:
    return command("init", "--from", paths.path, "--workspace", paths.successor, *flags)


def _on_the_same_cases(paths: StepPaths, why: str) -> NextStep:
    """The step that starts a successor. `why` is a sentence without its full stop."""
    workspace = paths.workspace
    if workspace.objective.evaluation:
        return _step(f"{why}.", _init_successor(paths))
    state = workspace.state
    version = "baseline" if state.status == "test_failed" or not state.best_id else "best"
    flag, name = "--baseline-results", f"{version}.csv"
    if state.first_report:
        flag, name = "--baseline-report", f"{version}.json"
    return _step(
        f"{why}. `{name}` stands for the validation results of `snapshots/{version}` in "
        "this workspace.",
        _init_successor(paths, flag, name),
    )


def _with_new_cases(paths: StepPaths, why: str) -> NextStep:
    evaluation = paths.workspace.objective.evaluation
    if evaluation is None:
        return _on_the_same_cases(paths, why)
    if paths.is_from_start:
        return _grown(paths, evaluation, why)
    state = paths.workspace.state
    wanted = "new test" if state.verdict or state.lacks_a_test else "more"
    copy = (paths.objective or paths.path).with_name("new-objective.yaml")
    return _step(
        f"{why}. First copy the objective to `new-objective.yaml` beside it, and have the "
        f"copy name a case file with {wanted} cases.",
        _init_successor(paths, "--objective", copy),
    )


def _grown(paths: StepPaths, evaluation: Evaluation, why: str) -> NextStep:
    """`cases grow`, which hides sealed cases from its writer, and the `start` that carries on."""
    objective, registry = paths.workspace.objective, paths.workspace.registry
    size = len(registry.train) + len(registry.validation) + len(registry.test.cases)
    judge, grown = step_arguments.judge_of(objective), paths.beside("grown.json")
    agent = step_arguments.exact_flag_for(evaluation.agent)
    writer = agent or step_arguments.exact_flag_for(judge)
    grader = _grader_flag(evaluation)
    grow: dict[str, Word | None] = {
        "--to": max(_FEWEST_CASES, 2 * size),
        "--writer": writer or "writer.yaml",
        "--output": grown,
        "--cases": paths.cases,
        "--grader": grader,
        "--near-misses": "0" if isinstance(evaluation.agent, EndpointAgent) else None,
    }
    is_own_judge = judge is None or judge == evaluation.agent
    is_timed = evaluation.timeout_s != Evaluation.model_fields["timeout_s"].default
    start: dict[str, Word | None] = {
        "--agent": agent or "agent.yaml",
        "--judge": None if is_own_judge else step_arguments.exact_flag_for(judge) or "judge.yaml",
        "--user": None
        if evaluation.user in (None, judge, evaluation.agent)
        else step_arguments.exact_flag_for(evaluation.user) or "user.yaml",
        "--grader": grader,
        "--siblings": next(map(paths.from_the_objective, evaluation.skills), None),
        "--timeout": f"{evaluation.timeout_s:g}" if is_timed else None,
        "--triggers" if objective.only_frontmatter else "--cases": grown,
        "--from": paths.path,
        "--workspace": paths.successor,
    }
    stand_ins = [_YOUR_SKILL] if paths.skill == SKILL else []
    used = *grow.values(), *start.values()
    stand_ins += [f"`{name}` stands for {it}" for name, it in _STAND_INS.items() if name in used]
    sandbox = step_arguments.SANDBOX_FLAGS[evaluation.sandbox]
    advice = "; ".join(["Read the drafted cases before the second command", *stand_ins])
    return _step(
        f"{why}. {advice}.",
        command("cases", "grow", paths.skill, *given(grow), *paths.flag),
        command("start", paths.skill, *given(start), *sandbox),
    )


def _grader_flag(evaluation: Evaluation) -> str | None:
    """No flag gives the grader that looks for whole words, which is the default for text."""
    grader = evaluation.grader
    if grader is None or (isinstance(grader, TextGrader) and grader.whole_words):
        return None
    return grader.kind if grader.kind in _NAMED_GRADERS else None


_MOVES: dict[Move, Callable[[StepPaths], _Steps]] = {
    "ship": _ship,
    "keep_the_baseline": _keep_the_baseline,
    "finish_the_test": _finish_the_test,
    "decide": _decide,
    "test": _test,
    "add_a_test": _add_a_test,
    "start_again": _start_again,
    "search": _search,
}
