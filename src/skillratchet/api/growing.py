"""`cases grow`: checking what it is given, running the writer, and telling what came of it."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from skillratchet.api import arguments
from skillratchet.api.arguments import PathLike, path_of, refusing, within
from skillratchet.contracts.calls import Options
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Agent
from skillratchet.contracts.growing import GrowResult
from skillratchet.evaluation.agents import AGENTS
from skillratchet.evaluation.default_grader import GraderName
from skillratchet.evaluation.named_agents import FORMS, NamedAgent, agent_named
from skillratchet.evaluation.retries import RetryPolicy
from skillratchet.evaluation.runner import open_runner
from skillratchet.growing import outlook, results
from skillratchet.growing.empty_answer import EmptyAnswer
from skillratchet.growing.grading import Grading
from skillratchet.growing.loop import GrowthLoop
from skillratchet.growing.output import Destination
from skillratchet.growing.seeds import Seeds
from skillratchet.growing.skill_text import prose_of
from skillratchet.growing.suite import GrowingSuite
from skillratchet.importers.own_cases import own_cases
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.stats.power import REFERENCE_GAIN
from skillratchet.workspace.handle import Workspace

_POLICY = RetryPolicy(retries=2, backoff_s=0.5, longest_wait_s=120)
_TIMEOUT_S = 300


@refusing
def grow_cases(
    skill: PathLike,
    *,
    writer: PathLike | None,
    output: PathLike,
    to: int | None = None,
    gain: float = REFERENCE_GAIN,
    cases: PathLike | None = None,
    workspace: PathLike | None = None,
    near_misses: float | None = None,
    judge: PathLike | None = None,
    grader: GraderName | None = None,
    timeout: float | None = None,
    options: Options | None = None,
) -> GrowResult:
    """Write the skill's cases and new ones by `writer` to the new file `output`.

    It aims at `to` cases, or else at the families that prove `gain`. Falling short is a result.
    At an interrupt, the cases so far are written before KeyboardInterrupt is raised again.
    """
    within("--to", to, 1, outlook.MOST_CASES)
    within("--gain", gain, 0.001, 1)
    within("--near-misses", near_misses, 0, 1)
    arguments.check_pace(None, timeout)
    options, root = arguments.interactive(options), path_of(skill)
    if writer is None:
        raise Refusal("usage_error", f"No writer is named. Give --writer: {FORMS}.")
    root = root.parent if root.name == ENTRY_POINT and root.is_file() else root
    package = read_skill(root)
    sealed = [] if workspace is None else Workspace(path_of(workspace)).registry.test.cases
    seeds = Seeds.read(own_cases(root) if cases is None else path_of(cases), sealed)
    if grader and seeds.are_judged:
        raise Refusal("usage_error", "--grader cannot go with criteria for a judge. Leave it out.")
    target = outlook.target_for(seeds, to, gain, near_misses)
    destination = Destination.of(path_of(output), root, seeds)
    author = _reader(writer, "--writer")
    referee = None if judge is None else _reader(judge, "--judge")
    prose = prose_of(package, root, seeds)
    suite = GrowingSuite(Grading(seeds, author, grader), prose, target, destination.folder)
    folders = (seeds.path.absolute().parent, root.absolute(), Path.cwd())
    try:
        with open_runner(options, _POLICY) as runner:
            empty = EmptyAnswer(
                runner=runner, judge=referee, folders=folders, timeout_s=timeout or _TIMEOUT_S
            )
            loop = GrowthLoop(
                suite=suite, writer=author, prose=prose, runner=runner, empty_answer=empty
            )
            stop = loop.run()
    except KeyboardInterrupt:
        raise KeyboardInterrupt(results.at_an_interrupt(suite, destination)) from None
    if not suite.kept and not (loop.offered and stop.reason == "writer_stalled"):
        raise results.nothing_written(stop, suite, runner.budget)
    result = results.result_of(suite, destination, stop, gain, runner.budget, root)
    doubts = results.doubts(empty, destination, seeds, runner.budget)
    return result.model_copy(update={"warnings": [*result.warnings, *doubts]})


def _reader(name: PathLike, flag: str) -> NamedAgent:
    """It is asked for text, and so gets no tool that writes."""
    named = agent_named(name, flag)
    named.require_installed()
    try:
        return replace(named, settings=cast("Agent", AGENTS.create(named.settings).read_only()))
    except ValueError as grant:
        raise Refusal("usage_error", f"{flag} {named.name}: {grant}. It may only read.") from None
