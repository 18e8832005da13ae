"""The whole of `cases grow`, from the seeds to the grown file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent, agent_named
from skillratchet.base.arguments import PathLike
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated, points
from skillratchet.base.shell_quoting import Word, command, given, typed
from skillratchet.cases import planner
from skillratchet.cases.flag_setup import GraderName
from skillratchet.cases.grow.grown_file import Destination, nearest_folder, with_splits
from skillratchet.cases.grow.likeness import prose_of
from skillratchet.cases.grow.seeds import SeedGrading, Seeds
from skillratchet.cases.grow.vetting import EmptyAnswerCheck, Families, GrowingSuite, GrowthTarget
from skillratchet.cases.grow.writer import GrowthLoop, WriterStop
from skillratchet.cases.provenance_notices import model_labelled_notices
from skillratchet.cases.readers.case_files import own_cases
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.evaluation import Agent
from skillratchet.contracts.objective import MIN_DELTA
from skillratchet.contracts.suites import GrowResult
from skillratchet.skill.folder import read_skill
from skillratchet.stats.power import REFERENCE_GAIN
from skillratchet.trials.attachments import installed_name, place_of
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.call_cache import open_checkpoint
from skillratchet.trials.case_checks import wants_a_judge
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import successor_of

MOST_CASES = 5_000
_LARGE_GAIN = 0.3
NEAR_MISSES, NEAR_MISSES_AMONG_TRIGGERS = 0.1, 0.5
_RESUME = "The same command carries on from here, and pays for no reply again."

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
        raise unsized(seeds)
    gain = gain or REFERENCE_GAIN
    name = installed_name(package, skill.resolve().name)
    name = f"{name}-triggers" if seeds.are_triggers else name
    if workspace := workspace or _latest_workspace(default_workspace(skill, name)):
        seeds = replace(seeds, sealed=Workspace(workspace).registry.test.cases)
    target = target_for(seeds, to, gain, near_misses)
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


def unsized(seeds: Seeds) -> Refusal:
    """The usual gain takes hundreds of cases, which nobody should pay for unawares."""
    usual, large = (planner.units_needed(gain) for gain in (REFERENCE_GAIN, _LARGE_GAIN))
    return Refusal(
        "usage_error",
        f"Say how far to grow the {count(len(seeds.cases), 'seed')}: --to N cases, or enough to "
        f"prove a --gain. `--gain {_LARGE_GAIN}` takes {large} families, and `--gain "
        f"{REFERENCE_GAIN}` takes {usual}, at one call for every 5 to 10.",
    )


def target_for(
    seeds: Seeds, to: int | None, gain: float, near_misses: float | None
) -> GrowthTarget:
    """`to` cases, or else as many families as it takes to prove `gain`."""
    if near_misses is None:
        near_misses = NEAR_MISSES_AMONG_TRIGGERS if seeds.are_triggers else NEAR_MISSES
    if to is not None:
        if to <= len(seeds.cases):
            raise Refusal(
                "usage_error",
                f"--to counts the seeds too, and {seeds.path} has {len(seeds.cases):,} already. "
                "Give a larger number.",
            )
        return GrowthTarget(to, "cases", near_misses)
    needed, families = planner.units_needed(gain), len(Families(seeds.cases))
    if needed is None or needed > MOST_CASES:
        raise Refusal(
            "usage_error",
            f"No suite of up to {MOST_CASES:,} cases proves a gain of {points(gain)}, as the gate "
            f"wants more than {points(MIN_DELTA)}. Give a larger --gain, or --to.",
        )
    if needed <= families:
        raise Refusal(
            "usage_error",
            f"{seeds.path} has {in_families(families)}, and a gain of {points(gain)} takes only "
            f"{needed:,}. To grow it all the same, give a smaller --gain, or --to.",
        )
    return GrowthTarget(needed, "families", near_misses)


def can_prove(cases: list[Case], gain: float) -> str:
    families, provable = len(groups_of(cases)), planner.provable_gain(cases)
    needed = planner.units_needed(gain)
    split = "in their splits" if all(case.split for case in cases) else "as `start` would use them"
    enough = f"a true gain of {points(round(provable, 2))} or more" if provable else "no gain"
    what = f"{enough} is proven 4 times in 5"
    more = ""
    if needed and needed > families:
        more = f" A gain of {points(gain)} takes {needed:,} families."
    noise = f"if {planner.FLIP_RATE:.0%} of verdicts flip on a rerun"
    return f"If the families are all different tasks, then {split}, {what}, {noise}.{more}"


def in_families(number: int) -> str:
    return count(number, "family", "families")


@dataclass(frozen=True, kw_only=True)
class GrowOutcome:
    """The ways in which a run can end. Each public method saves the file at most once."""

    suite: GrowingSuite
    destination: Destination
    budget: Budget
    gain: float
    start: list[Word]
    """The `start` command that comes next, up to the flag that names the grown file."""

    def interrupted(self) -> str:
        """Saves the cases so far, and gives the message for an interrupt."""
        if not self.suite.kept:
            return "Interrupted before any case was kept. Nothing was written."
        path, _ = self._save()
        return (
            f"Interrupted {self._shortfall()}. {path} holds the seeds and "
            f"{count(len(self.suite.kept), 'new case')}. {_RESUME}"
        )

    def nothing_written(self, stop: WriterStop) -> Refusal:
        is_capped = stop.reason.startswith("max_")
        return Refusal(
            "budget_exhausted" if is_capped else "agent_unavailable",
            f"No case was written, because {stop.cause}. "
            f"{'Raise that cap' if is_capped else 'Mend that'}, or name another --writer.",
            stop_reason=stop.reason,
            dropped=self.suite.dropped.total(),
            dropped_by_reason=dict(self.suite.dropped),
            calls=self.budget.calls,
            cost=self.budget.cost,
        )

    def result(self, stop: WriterStop, judge_failure: str | None) -> GrowResult:
        suite, cases, seeds = self.suite, self._cases, self.suite.seeds.cases
        path, files = self._save()
        stop = stop if suite.missing else WriterStop("reached")
        written, families = len(suite.kept), len(groups_of(cases))
        summary = (
            f"{path} holds {count(len(seeds), 'seed')} and {count(written, 'new case')}, in "
            f"{in_families(families)}."
        )
        start = command(*self.start, path)
        review = f"Read the new cases, and mend or delete any that are wrong. Then run `{start}`."
        return GrowResult(
            event="cases_grown",
            warnings=list(self._notices(stop, path, judge_failure)),
            output=str(path),
            summary=summary,
            written=written,
            seeds=len(seeds),
            cases=len(cases),
            families=families,
            variants=written - families + len(groups_of(seeds)),
            near_misses=suite.near_misses,
            model_labelled=sum(is_model_labelled(case.tags) for case in cases),
            dropped=suite.dropped.total(),
            dropped_by_reason=dict(suite.dropped.most_common()),
            dropped_cases=suite.dropped_cases,
            target=suite.target.size,
            target_unit=suite.target.unit,
            shortfall=suite.missing,
            stop_reason=stop.reason,
            gain=self.gain,
            flip_rate=planner.FLIP_RATE,
            families_needed=planner.units_needed(self.gain),
            detectable_gain=planner.provable_gain(cases),
            can_prove=can_prove(cases, self.gain),
            files=list(map(str, files)),
            calls=self.budget.calls,
            cost=self.budget.cost,
            next_step=review if written else "Grow again with another --writer and a new --output.",
        )

    @cached_property
    def _cases(self) -> list[Case]:
        return with_splits(self.suite.cases(), len(self.suite.seeds.cases))

    def _save(self) -> tuple[Path, list[Path]]:
        made = {path: content for draft in self.suite.kept for path, content in draft.made.items()}
        try:
            return self.destination.write(self._cases, len(self.suite.seeds.cases), made)
        except OSError as error:
            raise Refusal(
                "io_error",
                f"{self.destination.path} could not be written ({error.strerror}). The writer's "
                "replies are kept, so mend that and run the same command again.",
                errno=error.errno,
            ) from None

    def _notices(self, stop: WriterStop, path: Path, judge_failure: str | None) -> Iterator[Notice]:
        seeds, budget = self.suite.seeds, self.budget
        if self.suite.missing:
            message = f"It stopped {self._shortfall()}, because {stop.cause}. "
            another = (
                f"Another --writer may find more, with --cases {typed(path)} and a new --output."
            )
            message += another if stop.is_final else _RESUME
            yield Notice(code="fell_short", message=message)
        yield from model_labelled_notices(case.tags for case in self._cases)
        judged = [case.id for case in self._cases if wants_a_judge(case)]
        if judged and not seeds.are_judged:
            message = (
                f"The seeds need no judge, but these cases do: {join_truncated(judged)}. Name one "
                "with --judge when you run them, or delete them."
            )
            yield Notice(code="new_cases_need_a_judge", message=message)
        if judge_failure:
            message = (
                f"The judge gave no verdict ({clip(judge_failure, 200)}). From then on, criteria "
                "were screened by their wording alone."
            )
            yield Notice(code="judge_failed", message=message)
        if copied := [word for word in seeds.scripts if place_of(word) in self.destination.copies]:
            message = (
                f"{join_truncated(copied)} was copied beside the file, but nothing that it "
                f"imports. In {seeds.path.parent}, a grown file needs no copies."
            )
            yield Notice(code="scripts_copied", message=message)
        if budget.dearest == 0 and any(cap.rule == "max_cost" for cap in budget.caps):
            message = "No call reported a cost, so --max-cost limited nothing."
            yield Notice(code="cost_unknown", message=message)

    def _shortfall(self) -> str:
        target = self.suite.target
        return f"{self.suite.missing:,} short of {target.size:,} {target.unit}"
