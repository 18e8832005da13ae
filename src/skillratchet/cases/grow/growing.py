"""The whole of `cases grow`, from the seeds to the grown file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent, agent_named
from skillratchet.base.arguments import PathLike
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.base.shell_quoting import Word, given
from skillratchet.cases.flag_setup import GraderName
from skillratchet.cases.grow import grow_result
from skillratchet.cases.grow.empty_answer import EmptyAnswerCheck
from skillratchet.cases.grow.grow_result import GrowOutcome
from skillratchet.cases.grow.grown_file import Destination, nearest_folder
from skillratchet.cases.grow.likeness import prose_of
from skillratchet.cases.grow.seeds import SeedGrading, Seeds
from skillratchet.cases.grow.vetting import GrowingSuite
from skillratchet.cases.grow.writer import GrowthLoop
from skillratchet.cases.readers.case_files import own_cases
from skillratchet.contracts.calls import Options
from skillratchet.contracts.evaluation import Agent
from skillratchet.contracts.suites import GrowResult
from skillratchet.skill.folder import read_skill
from skillratchet.stats.power import REFERENCE_GAIN
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.checkpoint import open_checkpoint
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import successor_of

_POLICY = RetryPolicy(retries=2, backoff_s=0.5, longest_wait_s=120)
_TIMEOUT_S = 300


def grow_suite(
    skill: Path,
    output: Path,
    *,
    writer: PathLike,
    judge: PathLike | None,
    grader: GraderName | None,
    cases: Path | None,
    to: int | None,
    gain: float | None,
    near_misses: float | None,
    workspace: Path | None,
    default_workspace: Callable[[Path, str], Path],
    timeout_s: float | None,
    options: Options,
) -> GrowResult:
    """Reads the seeds, has the writer draft cases until there are enough, and saves them.

    Whatever can be refused is refused before the first call. `default_workspace` gives the place
    where `start` puts the experiment of a skill with a given name.
    """
    package = read_skill(skill)
    seeds = Seeds.read(cases or own_cases(skill))
    if grader and seeds.are_judged:
        raise Refusal("usage_error", "--grader cannot go with criteria for a judge. Leave it out.")
    if to is None and gain is None and options.max_calls is None and options.max_minutes is None:
        raise grow_result.unsized(seeds)
    gain = gain or REFERENCE_GAIN
    name = installed_name(package, skill.resolve().name)
    name = f"{name}-triggers" if seeds.are_triggers else name
    if workspace := workspace or _latest_workspace(default_workspace(skill, name)):
        seeds = replace(seeds, sealed=Workspace(workspace).registry.test.cases)
    target = grow_result.target_for(seeds, to, gain, near_misses)
    grading = SeedGrading(seeds, _read_only_agent(writer, "--writer"), grader)
    judge_agent = None if judge is None else _read_only_agent(judge, "--judge")
    prose = prose_of(package, skill, seeds)

    inputs = canonical([output.name, prose, repr(seeds.cases)])
    with open_checkpoint("cases grow", inputs, nearest_folder(output)) as checkpoint:
        destination = Destination.of(output, skill, seeds, checkpoint)
        destination.require_room(seeds, target.size)
        suite = GrowingSuite(grading, prose, target, destination.folder)
        outcome = GrowOutcome(
            suite=suite,
            destination=destination,
            budget=Budget(caps_of(options)),
            gain=gain,
            start=_start_command(skill, grading, judge_agent, workspace),
        )
        try:
            with open_runner(options, _POLICY, checkpoint.calls, outcome.budget) as runner:
                empty_answer = EmptyAnswerCheck(
                    runner=runner,
                    judge=judge_agent,
                    folders=(seeds.path.absolute().parent, skill.absolute(), Path.cwd()),
                    timeout_s=timeout_s or _TIMEOUT_S,
                )
                loop = GrowthLoop(suite, runner, empty_answer)
                loop.resume(checkpoint.journal.entries)
                stop = loop.run()
        except KeyboardInterrupt:
            raise KeyboardInterrupt(outcome.interrupted()) from None
        if not suite.kept and not (loop.offered and stop.reason == "writer_stalled"):
            checkpoint.is_finished = stop.is_final
            raise outcome.nothing_written(stop)
        result = outcome.result(stop, empty_answer.judge_failure)
        checkpoint.is_finished = stop.is_final or not result.shortfall
        return result


def _latest_workspace(workspace: Path) -> Path | None:
    """The latest of the workspaces that `start` made here, one after another."""
    latest = None
    while (workspace / ledger.FILE).is_file():
        latest, workspace = workspace, successor_of(workspace, is_first=latest is None)
    return latest


def _start_command(
    skill: Path, grading: SeedGrading, judge: NamedAgent | None, experiment: Path | None
) -> list[Word]:
    """The `start` command that comes next, up to the flag that takes the grown file."""
    writer = grading.writer  # if it is a model, it may be the agent too
    flags: dict[str, Word | None] = {
        "--agent": writer.name if writer.is_a_model else "AGENT",
        "--judge": judge.name if judge and grading.seeds.are_judged else None,
        "--grader": grading.chosen,
        "--from": experiment,
    }
    last = "--triggers" if grading.seeds.are_triggers else "--cases"
    return ["start", skill, *given(flags), last]


def _read_only_agent(name: PathLike, flag: str) -> NamedAgent:
    """The named agent without any tool that writes, since it is asked only for text."""
    named = agent_named(name, flag)
    named.require_installed()
    try:
        return replace(named, settings=cast("Agent", AGENTS.create(named.settings).read_only()))
    except ValueError as grant:
        raise Refusal("usage_error", f"{flag} {named.name}: {grant}. It may only read.") from None
