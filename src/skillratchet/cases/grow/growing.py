"""The whole of `cases grow`, from the seeds to the grown file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated, points
from skillratchet.base.shell_quoting import Word, command, given, typed
from skillratchet.cases import planner
from skillratchet.cases.finding import find_own_cases, read_cases_for
from skillratchet.cases.flag_setup import GraderName
from skillratchet.cases.gathering import gathered_cases
from skillratchet.cases.grow.grown_file import (
    Destination,
    is_unfinished,
    nearest_folder,
    with_splits,
)
from skillratchet.cases.grow.harder import Probes, Trier
from skillratchet.cases.grow.likeness import prose_of
from skillratchet.cases.grow.second_opinion import SecondOpinion
from skillratchet.cases.grow.seeds import SeedGrading, Seeds, first_file
from skillratchet.cases.grow.vetting import EmptyAnswerCheck, Families, GrowingSuite, GrowthTarget
from skillratchet.cases.grow.writer import GrowthLoop, WriterStop
from skillratchet.cases.grow.writer_prompt import Brief
from skillratchet.cases.obstacles import left_out_notices
from skillratchet.cases.provenance_notices import model_labelled_notices
from skillratchet.cases.readers.own_format import record_of
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.evaluation import Agent
from skillratchet.contracts.objective import MIN_DELTA
from skillratchet.contracts.suites import GrowResult
from skillratchet.skill.folder import read_skill
from skillratchet.skill.target import skills_of
from skillratchet.skill.tree import Package
from skillratchet.stats.power import REFERENCE_GAIN
from skillratchet.trials.attachments import installed_name, place_of, runnable
from skillratchet.trials.budget import Budget
from skillratchet.trials.call_cache import Checkpoint, open_checkpoint
from skillratchet.trials.case_checks import wants_a_judge
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import successor_of

MOST_CASES, FIRST_CASES = 5_000, 20
_LARGE_GAIN = 0.3
NEAR_MISSES, NEAR_MISSES_AMONG_TRIGGERS = 0.1, 0.5
_RESUME = "The same command carries on from here, and pays for no reply again."

POLICY = RetryPolicy(retries=2, backoff_s=0.5, longest_wait_s=120)
TIMEOUT_S = 300


@dataclass(frozen=True, kw_only=True)
class GrowRequest:
    skill: Path
    writer: NamedAgent
    vetter: NamedAgent | None
    judge: NamedAgent | None = None
    """Tries each draft's criteria on an empty answer."""
    output: Path | None = None
    grader: GraderName | None = None
    cases: Path | None = None
    to: int | None = None
    gain: float | None = None
    near_misses: float | None = None
    workspace: Path | None = None
    default_workspace: Callable[[Path, str], Path] | None = None
    """Gives the place where `start` puts the experiment of a skill with a given name."""
    timeout_s: float | None = None
    change: str = ""
    """A patch to aim some of the cases at."""
    trier: Trier | None = None
    """Runs drafts, for `--harder`."""


def grow_suite(request: GrowRequest, options: Options, budget: Budget) -> GrowResult:
    """Reads the seeds, has the writer draft cases until there are enough, and saves them.

    Whatever can be refused is refused before the first call.
    """
    skill, package = request.skill, read_skill(request.skill)
    seeds, gain = _seeds_of(request, package), request.gain or REFERENCE_GAIN
    output = request.output or first_file(skill).with_name(
        "grown.yaml" if seeds.cases else "evals.json"
    )
    if request.grader and seeds.are_judged:
        raise Refusal("usage_error", "--grader cannot go with criteria for a judge. Leave it out.")
    name, workspace = installed_name(package, skill.resolve().name), request.workspace
    if place_of_one := request.default_workspace:
        usual = place_of_one(skill, f"{name}-triggers" if seeds.are_triggers else name)
        workspace = workspace or _latest_workspace(usual)
    if workspace:
        seeds = replace(seeds, sealed=Workspace(workspace).registry.test.cases)
    target = _target_of(request, seeds, options)
    grading = SeedGrading(seeds, read_only(request.writer, "--writer"), request.grader)
    judge, vetter = (
        each and read_only(each, "--judge") for each in (request.judge, request.vetter)
    )
    prose, timeout_s = prose_of(package, skill, seeds), request.timeout_s or TIMEOUT_S
    probes = request.trier and Probes(request.trier)

    with _checkpoint_for(output, prose, seeds) as checkpoint:
        destination = Destination.of(output, skill, name, seeds, checkpoint)
        destination.require_room(seeds, target.size)
        suite = GrowingSuite(grading, prose, target, destination.folder)
        outcome = GrowOutcome(
            suite=suite,
            destination=destination,
            budget=budget,
            probes=probes,
            gain=gain,
            start=_start_command(skill, grading, judge, workspace),
        )
        try:
            with open_runner(options, POLICY, checkpoint.calls, outcome.budget) as runner:
                empty_answer = EmptyAnswerCheck(
                    runner=runner,
                    judge=judge,
                    folders=(seeds.path.absolute().parent, skill.absolute(), Path.cwd()),
                    timeout_s=timeout_s,
                )
                opinion = SecondOpinion(vetter, runner, timeout_s) if vetter else None
                brief = Brief(runnable(package), request.change, probes)
                loop = GrowthLoop(suite, brief, runner, empty_answer, opinion)
                loop.resume(checkpoint.journal.entries)
                stop = loop.run()
        except KeyboardInterrupt:
            raise KeyboardInterrupt(outcome.interrupted()) from None
        if not suite.kept and not (loop.offered and stop.reason == "writer_stalled"):
            checkpoint.is_finished = stop.is_final
            raise outcome.nothing_written(stop)
        result = outcome.result(stop, empty_answer.judge_failure, opinion)
        checkpoint.is_finished = stop.is_final or not result.shortfall
        return result


def _seeds_of(request: GrowRequest, package: Package) -> Seeds:
    """The named cases, the skill's own, those of the skills inside it, or none."""
    skill = request.skill
    first = first_file(skill)
    if not (request.cases or find_own_cases(skill)):
        return Seeds.of(first, gathered_cases(skill, skills_of(package), first.parent))
    goes_to_first = (request.output or first).resolve() == first.resolve()
    if not request.cases and goes_to_first and stopped_drafting_early(skill, package):
        return Seeds.of(first, [])
    read = read_cases_for(skill, request.cases)
    return Seeds.of(read.path, read.cases, read.linked_files())


def stopped_drafting_early(skill: Path, package: Package) -> bool:
    """Whether its cases are just as a drafting that stopped short left them."""
    none = Seeds.of(first := first_file(skill), [])
    if not first.is_file():
        return False
    with _checkpoint_for(first, prose_of(package, skill, none), none) as checkpoint:
        return is_unfinished(first, checkpoint)


def _checkpoint_for(
    output: Path, prose: Mapping[str, str], seeds: Seeds
) -> AbstractContextManager[Checkpoint]:
    inputs = canonical([output.name, prose, repr(list(map(record_of, seeds.cases)))])
    return open_checkpoint("cases grow", inputs, nearest_folder(output))


def _target_of(request: GrowRequest, seeds: Seeds, options: Options) -> GrowthTarget:
    to, near_misses = request.to, request.near_misses
    if to is None and request.gain is None and not seeds.cases:
        to = FIRST_CASES
    elif not (to or request.gain) and options.max_calls is None and options.max_minutes is None:
        raise unsized(seeds)
    if near_misses is None and request.skill.is_file():  # instructions are always loaded
        near_misses = 0
    target = target_for(seeds, to, request.gain or REFERENCE_GAIN, near_misses)
    return replace(target, leans_hard=request.trier is not None)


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


def read_only(named: NamedAgent, flag: str) -> NamedAgent:
    """The agent without any tool that writes, since it is asked only for text."""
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
    probes: Probes | None
    gain: float
    start: list[Word]
    """The `start` command that comes next, up to the flag that names the grown file."""

    def interrupted(self) -> str:
        """Saves the cases so far, and gives the message for an interrupt."""
        if not self.suite.kept:
            return "Interrupted before any case was kept. Nothing was written."
        path, _ = self._save()
        return (
            f"Interrupted {self._shortfall()}. {path} holds "
            f"{'the seeds and ' if self.suite.seeds.cases else ''}"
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

    def result(
        self, stop: WriterStop, judge_failure: str | None, opinion: SecondOpinion | None
    ) -> GrowResult:
        suite, cases, seeds = self.suite, self._cases, self.suite.seeds.cases
        path, files = self._save()
        stop = stop if suite.missing else WriterStop("reached")
        written, families = len(suite.kept), len(groups_of(cases))
        held = f"{count(len(seeds), 'seed')} and " if seeds else ""
        summary = f"{path} holds {held}{count(written, 'new case')}, in {in_families(families)}."
        tried, failed = (
            (len(self.probes.results), len(self.probes.failed)) if self.probes else (0, 0)
        )
        if self.probes:
            summary += f" The skill failed {failed:,} of the {tried:,} that were run."
        start = command(*self.start, path)
        review = f"Read the new cases, and mend or delete any that are wrong. Then run `{start}`."
        return GrowResult(
            event="cases_grown",
            warnings=[*self._notices(stop, path, judge_failure), *self._unvetted(opinion)],
            output=str(path),
            summary=summary,
            written=written,
            seeds=len(seeds),
            cases=len(cases),
            families=families,
            variants=written - families + len(groups_of(seeds)),
            near_misses=suite.near_misses,
            vetted=suite.vetted,
            tried=tried,
            failed=failed,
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
        yield from left_out_notices(seeds.left_out)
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

    def _unvetted(self, opinion: SecondOpinion | None) -> Iterator[Notice]:
        if number := len(self.suite.kept) - self.suite.vetted:
            cause = (opinion.failure or "it passed over them") if opinion else "no --judge is named"
            message = (
                f"No second model vetted {count(number, 'new case')}, because {clip(cause, 200)}. "
                "Read those with care."
            )
            yield Notice(code="not_vetted", message=message)

    def _shortfall(self) -> str:
        target = self.suite.target
        return f"{self.suite.missing:,} short of {target.size:,} {target.unit}"
