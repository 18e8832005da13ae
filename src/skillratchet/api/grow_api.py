"""`cases grow`: checking what it is given, running the writer, and telling what came of it."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import FORMS, NamedAgent, agent_named
from skillratchet.base import arguments
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count
from skillratchet.base.shell_quoting import Word, given
from skillratchet.cases.flag_setup import GraderName
from skillratchet.cases.grow import grow_result
from skillratchet.cases.grow.grow_result import Harvest
from skillratchet.cases.grow.grown_file import Destination, nearest_folder
from skillratchet.cases.grow.likeness import prose_of
from skillratchet.cases.grow.seeds import SeedGrading, Seeds
from skillratchet.cases.grow.vetting import EmptyAnswer, GrowingSuite
from skillratchet.cases.grow.writer import GrowthLoop
from skillratchet.cases.readers.case_files import own_cases
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.evaluation import Agent
from skillratchet.contracts.suites import GrowResult
from skillratchet.skill.folder import read_skill
from skillratchet.starting import destinations
from skillratchet.stats.power import REFERENCE_GAIN
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.call_cache import open_checkpoint
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import successor_of

_POLICY = RetryPolicy(retries=2, backoff_s=0.5, longest_wait_s=120)
_TIMEOUT_S = 300


@refusing
def grow_cases(
    skill: PathLike,
    *,
    writer: PathLike | None,
    output: PathLike,
    to: int | None = None,
    gain: float | None = None,
    cases: PathLike | None = None,
    workspace: PathLike | None = None,
    near_misses: float | None = None,
    judge: PathLike | None = None,
    grader: GraderName | None = None,
    timeout: float | None = None,
    options: Options | None = None,
) -> GrowResult:
    """Write the skill's cases and new ones by `writer` to the new file `output`.

    It aims at `to` cases, or else at the families that prove `gain`. With neither, it needs a cap.
    Falling short is a result. At an interrupt, the cases so far are written before
    KeyboardInterrupt is raised again. After any early end, the same call carries on.
    """
    within("--to", to, 1, grow_result.MOST_CASES)
    within("--gain", gain, 0.001, 1)
    within("--near-misses", near_misses, 0, 1)
    arguments.check_pace(None, timeout)
    options, root = interactive(options), destinations.skill_folder(path_of(skill))
    if writer is None:
        raise Refusal("usage_error", f"No writer is named. Give --writer: {FORMS}.")
    package = read_skill(root)
    seeds = Seeds.read(own_cases(root) if cases is None else path_of(cases))
    if grader and seeds.are_judged:
        raise Refusal("usage_error", "--grader cannot go with criteria for a judge. Leave it out.")
    if to is None and gain is None and options.max_calls is None and options.max_minutes is None:
        raise grow_result.unsized(seeds)
    gain = gain or REFERENCE_GAIN
    name = installed_name(package, root.resolve().name) + "-triggers" * seeds.are_triggers
    experiment = optional_path(workspace) or _started(destinations.default_workspace(root, name))
    if experiment:
        seeds = replace(seeds, sealed=Workspace(experiment).registry.test.cases)
    target = grow_result.target_for(seeds, to, gain, near_misses)
    author = _reader(writer, "--writer")
    referee = None if judge is None else _reader(judge, "--judge")
    prose, path = prose_of(package, root, seeds), path_of(output)
    folders = (seeds.path.absolute().parent, root.absolute(), Path.cwd())
    inputs = canonical([path.name, prose, repr(seeds.cases)])
    with open_checkpoint("cases grow", inputs, nearest_folder(path)) as checkpoint:
        destination = Destination.of(path, root, seeds, checkpoint)
        destination.require_room(seeds, target.size)
        suite = GrowingSuite(SeedGrading(seeds, author, grader), prose, target, destination.folder)
        harvest = Harvest(
            suite=suite,
            destination=destination,
            budget=Budget(caps_of(options)),
            gain=gain,
            start=_start_command(root, suite.grading, referee, experiment),
        )
        try:
            with open_runner(options, _POLICY, checkpoint.calls, harvest.budget) as runner:
                empty = EmptyAnswer(
                    runner=runner, judge=referee, folders=folders, timeout_s=timeout or _TIMEOUT_S
                )
                loop = GrowthLoop(
                    suite=suite, writer=author, prose=prose, runner=runner, empty_answer=empty
                )
                if kept := loop.resume(checkpoint.journal.entries):
                    runner.listener.log(
                        f"Carrying on from {count(kept, 'kept reply', 'kept replies')}."
                    )
                stop = loop.run()
        except KeyboardInterrupt:
            raise KeyboardInterrupt(harvest.interrupted()) from None
        if not suite.kept and not (loop.offered and stop.reason == "writer_stalled"):
            checkpoint.is_finished = stop.is_final
            raise harvest.nothing_written(stop)
        result = harvest.result(stop, empty.judge_failure)
        checkpoint.is_finished = stop.is_final or not result.shortfall
        return result


def _started(workspace: Path) -> Path | None:
    """The latest of the workspaces that `start` made here, one after another."""
    latest = None
    while (workspace / ledger.FILE).is_file():
        latest, workspace = workspace, successor_of(workspace, is_first=latest is None)
    return latest


def _start_command(
    skill: Path, grading: SeedGrading, judge: NamedAgent | None, experiment: Path | None
) -> list[Word]:
    """Up to the flag that takes the grown file. A writer that is a model may be the agent too."""
    writer = grading.writer
    flags: dict[str, Word | None] = {
        "--agent": writer.name if writer.is_a_model else "AGENT",
        "--judge": judge.name if judge and grading.seeds.are_judged else None,
        "--grader": grading.chosen,
        "--from": experiment,
    }
    last = "--triggers" if grading.seeds.are_triggers else "--cases"
    return ["start", skill, *given(flags), last]


def _reader(name: PathLike, flag: str) -> NamedAgent:
    """It is asked for text, and so gets no tool that writes."""
    named = agent_named(name, flag)
    named.require_installed()
    try:
        return replace(named, settings=cast("Agent", AGENTS.create(named.settings).read_only()))
    except ValueError as grant:
        raise Refusal("usage_error", f"{flag} {named.name}: {grant}. It may only read.") from None
