"""`cases grow`: checking what it is given, running the writer, and telling what came of it."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

from skillratchet.analysis import sizing
from skillratchet.analysis.split import groups_of
from skillratchet.api import arguments
from skillratchet.api.arguments import PathLike, path_of, refusing, within
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.evaluation import Agent
from skillratchet.contracts.growing import GrowResult
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.agents import AGENTS
from skillratchet.evaluation.budget import Budget
from skillratchet.evaluation.checks import wants_a_judge
from skillratchet.evaluation.default_grader import GraderName
from skillratchet.evaluation.named_agents import FORMS, NamedAgent, agent_named
from skillratchet.evaluation.retries import RetryPolicy
from skillratchet.evaluation.runner import open_runner
from skillratchet.growing import outlook
from skillratchet.growing.empty_answer import EmptyAnswer
from skillratchet.growing.grading import Grading
from skillratchet.growing.loop import GrowthLoop, Stop
from skillratchet.growing.output import Destination
from skillratchet.growing.records import with_splits
from skillratchet.growing.seeds import Seeds
from skillratchet.growing.skill_text import prose_of
from skillratchet.growing.suite import GrowingSuite
from skillratchet.importers.own_cases import own_cases
from skillratchet.rules.provenance import model_labelled_notices
from skillratchet.skill.folder import read_skill
from skillratchet.stats.power import REFERENCE_GAIN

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
    package = read_skill(root)
    seeds = Seeds.read(own_cases(root) if cases is None else path_of(cases))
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
        raise KeyboardInterrupt(_at_an_interrupt(suite, destination)) from None
    if not suite.kept and not (loop.offered and stop.reason == "writer_stalled"):
        raise _nothing_written(stop, suite, runner.budget)
    result = _written(suite, destination, stop, gain, runner.budget, root)
    if options.max_cost is not None and runner.budget.dearest == 0:
        message = "No call reported a cost, so --max-cost limited nothing."
        result.warnings.append(Notice(code="cost_unknown", message=message))
    return result


def _reader(name: PathLike, flag: str) -> NamedAgent:
    """It is asked for text, and so gets no tool that writes."""
    named = agent_named(name, flag)
    named.require_installed()
    try:
        return replace(named, settings=cast("Agent", AGENTS.create(named.settings).read_only()))
    except ValueError as grant:
        raise Refusal("usage_error", f"{flag} {named.name}: {grant}. It may only read.") from None


def _save(suite: GrowingSuite, destination: Destination) -> tuple[list[Case], Path, list[Path]]:
    cases = with_splits(suite.cases(), len(suite.seeds.cases))
    made = {path: content for draft in suite.kept for path, content in draft.made.items()}
    return cases, *destination.write(cases, made)


def _at_an_interrupt(suite: GrowingSuite, destination: Destination) -> str:
    if not suite.kept:
        return "Interrupted before any case was kept. Nothing was written."
    _, path, _ = _save(suite, destination)
    return (
        f"Interrupted {_short_of(suite)}. {path} holds the seeds and "
        f"{count(len(suite.kept), 'new case')}. {_carry_on(path)}"
    )


def _nothing_written(stop: Stop, suite: GrowingSuite, budget: Budget) -> Refusal:
    is_capped = stop.reason.startswith("max_")
    return Refusal(
        "budget_exhausted" if is_capped else "agent_unavailable",
        f"No case was written, because {stop.cause}. "
        + ("Raise that cap." if is_capped else "Mend that, or name another --writer."),
        stop_reason=stop.reason,
        dropped=dict(suite.dropped),
        calls=budget.calls,
        cost=budget.cost,
    )


def _written(
    suite: GrowingSuite, to: Destination, stop: Stop, gain: float, budget: Budget, skill: Path
) -> GrowResult:
    cases, path, files = _save(suite, to)
    stop = stop if suite.missing else Stop("reached")
    written, families = len(suite.kept), len(groups_of(cases))
    summary = (
        f"{path} holds {count(len(suite.seeds.cases), 'seed')} and {count(written, 'new case')}, "
        f"in {count(families, 'independent family', 'independent families')}."
    )
    command = shlex.join(["optimize-skill", "start", str(skill), "--cases", str(path)])
    return GrowResult(
        event="cases_grown",
        warnings=list(_notices(suite, cases, stop, path)),
        output=str(path),
        summary=summary,
        written=written,
        seeds=len(suite.seeds.cases),
        cases=len(cases),
        families=families,
        variants=written - families + len(groups_of(suite.seeds.cases)),
        near_misses=suite.near_misses,
        model_labelled=sum(is_model_labelled(case.tags) for case in cases),
        dropped=dict(suite.dropped.most_common()),
        dropped_cases=suite.dropped_cases,
        target=suite.target.size,
        target_unit=suite.target.unit,
        shortfall=suite.missing,
        stop_reason=stop.reason,
        gain=gain,
        flip_rate=sizing.FLIP_RATE,
        families_needed=sizing.units_needed(gain),
        detectable_gain=sizing.provable_gain(families),
        can_prove=outlook.can_prove(families, gain),
        files=list(map(str, files)),
        calls=budget.calls,
        cost=budget.cost,
        next_step=f"Read the new cases, and mend or delete any that are wrong. Then run `{command} "
        "--agent AGENT`.",
    )


def _notices(suite: GrowingSuite, cases: list[Case], stop: Stop, path: Path) -> Iterator[Notice]:
    if suite.missing:
        message = f"It stopped {_short_of(suite)}, because {stop.cause}. {_carry_on(path)}"
        yield Notice(code="fell_short", message=message)
    yield from model_labelled_notices(case.tags for case in cases)
    if suite.near_misses and all(case.should_trigger is None for case in suite.seeds.cases):
        message = (
            "Near misses need an agent that says which skills it used, as claude and codex do. For "
            "an openai:MODEL agent, delete the cases with `should_trigger`, or grow with "
            "--near-misses 0."
        )
        yield Notice(code="near_misses_need_tools", message=message)
    judged = [case.id for case in cases if wants_a_judge(case)]
    if judged and not suite.seeds.are_judged:
        message = (
            f"The seeds need no judge, but these cases do: {join_truncated(judged)}. Name one with "
            "--judge when you run them, or delete them."
        )
        yield Notice(code="new_cases_need_a_judge", message=message)


def _short_of(suite: GrowingSuite) -> str:
    return f"{suite.missing:,} short of {suite.target.size:,} {suite.target.unit}"


def _carry_on(path: Path) -> str:
    return f"To carry on, grow again with --cases {shlex.quote(str(path))} and a new --output."
