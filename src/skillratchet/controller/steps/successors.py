"""The next steps that carry an experiment on in a new workspace."""

from skillratchet.contracts.evaluation import EndpointAgent, Evaluation, TextGrader
from skillratchet.contracts.outputs import NextStep
from skillratchet.controller.steps import agents
from skillratchet.controller.steps.places import SKILL, Places
from skillratchet.formats.shell import Word, command, given

YOUR_SKILL = f"`{SKILL}` stands for your skill's folder"
_FEWEST_CASES = 60
_NAMED_GRADERS = ("exact", "contains", "regex", "numeric", "json_schema")


def on_the_same_cases(places: Places, why: str) -> NextStep:
    """`why` is a sentence without its full stop."""
    words: list[Word] = ["init", "--from", places.path, "--workspace", places.successor]
    workspace = places.workspace
    if workspace.objective.evaluation:
        return NextStep(purpose=f"{why}.", commands=[command(*words)])
    state = workspace.state
    version = "baseline" if state.status == "test_failed" or not state.best_id else "best"
    flag, name = "--baseline-results", f"{version}.csv"
    if state.first_report:
        flag, name = "--baseline-report", f"{version}.json"
    return NextStep(
        purpose=f"{why}. `{name}` stands for the validation results of `snapshots/{version}` in "
        "this workspace.",
        commands=[command(*words, flag, name)],
    )


def with_new_cases(places: Places, why: str) -> NextStep:
    evaluation = places.workspace.objective.evaluation
    if evaluation is None:
        return on_the_same_cases(places, why)
    if places.is_from_start:
        return _grown(places, evaluation, why)
    state = places.workspace.state
    wanted = "new test" if state.verdict or state.lacks_a_test else "more"
    copy = (places.objective or places.path).with_name("new-objective.yaml")
    words: list[Word] = ["--from", places.path, "--workspace", places.successor]
    return NextStep(
        purpose=f"{why}. First copy the objective to `new-objective.yaml` beside it, and have the "
        f"copy name a case file with {wanted} cases.",
        commands=[command("init", *words, "--objective", copy)],
    )


def _grown(places: Places, evaluation: Evaluation, why: str) -> NextStep:
    """`cases grow`, which hides sealed cases from its writer, and the `start` that carries on."""
    objective, registry = places.workspace.objective, places.workspace.registry
    size = len(registry.train) + len(registry.validation) + len(registry.test.cases)
    judge, grown = agents.judge_of(objective), places.beside("grown.json")
    agent = agents.exact_flag_for(evaluation.agent)
    writer = agent or agents.exact_flag_for(judge)
    grader = _grader_flag(evaluation)
    grow: dict[str, Word | None] = {
        "--to": max(_FEWEST_CASES, 2 * size),
        "--writer": writer or "writer.yaml",
        "--output": grown,
        "--cases": places.cases,
        "--grader": grader,
        "--near-misses": "0" if isinstance(evaluation.agent, EndpointAgent) else None,
    }
    is_own_judge = judge is None or judge == evaluation.agent
    is_timed = evaluation.timeout_s != Evaluation.model_fields["timeout_s"].default
    start: dict[str, Word | None] = {
        "--agent": agent or "agent.yaml",
        "--judge": None if is_own_judge else agents.exact_flag_for(judge) or "judge.yaml",
        "--grader": grader,
        "--siblings": next(map(places.from_the_objective, evaluation.skills), None),
        "--timeout": f"{evaluation.timeout_s:g}" if is_timed else None,
        "--triggers" if objective.only_frontmatter else "--cases": grown,
        "--from": places.path,
        "--workspace": places.successor,
    }
    stand_ins = [YOUR_SKILL] * (places.skill == SKILL) + [
        f"`{name}` stands for {what}"
        for name, what in (
            ("agent.yaml", "your agent's file"),
            ("judge.yaml", "your judge's file"),
            ("writer.yaml", "a model, such as `claude`"),
        )
        if name in (*grow.values(), *start.values())
    ]
    return NextStep(
        purpose=f"{why}. Read the drafted cases before the second command"
        + "".join(f"; {each}" for each in stand_ins)
        + ".",
        commands=[
            command("cases", "grow", places.skill, *given(grow), *places.flag),
            command(
                "start", places.skill, *given(start), *agents.SANDBOX_FLAGS[evaluation.sandbox]
            ),
        ],
    )


def _grader_flag(evaluation: Evaluation) -> str | None:
    """No flag gives the grader that looks for whole words, which is the default for text."""
    grader = evaluation.grader
    if grader is None or (isinstance(grader, TextGrader) and grader.whole_words):
        return None
    return grader.kind if grader.kind in _NAMED_GRADERS else None
