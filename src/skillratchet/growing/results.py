"""Saving what a run of the writer came to, and telling it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from skillratchet.analysis import sizing
from skillratchet.analysis.split import groups_of
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.errors import Refusal, clip, count, join_truncated
from skillratchet.contracts.growing import GrowResult
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.budget import Budget
from skillratchet.evaluation.checks import wants_a_judge
from skillratchet.growing import outlook
from skillratchet.growing.empty_answer import EmptyAnswer
from skillratchet.growing.loop import Stop
from skillratchet.growing.output import Destination
from skillratchet.growing.records import with_splits
from skillratchet.growing.seeds import Seeds
from skillratchet.growing.suite import GrowingSuite
from skillratchet.importers.attached import place_of
from skillratchet.rules.provenance import model_labelled_notices


def _save(suite: GrowingSuite, destination: Destination) -> tuple[list[Case], Path, list[Path]]:
    cases = with_splits(suite.cases(), len(suite.seeds.cases))
    made = {path: content for draft in suite.kept for path, content in draft.made.items()}
    return cases, *destination.write(cases, made)


def at_an_interrupt(suite: GrowingSuite, destination: Destination) -> str:
    if not suite.kept:
        return "Interrupted before any case was kept. Nothing was written."
    _, path, _ = _save(suite, destination)
    return (
        f"Interrupted {_short_of(suite)}. {path} holds the seeds and "
        f"{count(len(suite.kept), 'new case')}. {_carry_on(path)}"
    )


def nothing_written(stop: Stop, suite: GrowingSuite, budget: Budget) -> Refusal:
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


def result_of(
    suite: GrowingSuite, to: Destination, stop: Stop, gain: float, budget: Budget, skill: Path
) -> GrowResult:
    cases, path, files = _save(suite, to)
    stop = stop if suite.missing else Stop("reached")
    written, families = len(suite.kept), len(groups_of(cases))
    summary = (
        f"{path} holds {count(len(suite.seeds.cases), 'seed')} and {count(written, 'new case')}, "
        f"in {count(families, 'independent family', 'independent families')}."
    )
    command = shlex.join(
        ["optimize-skill", "start", str(skill), "--cases", str(path), "--agent", "AGENT"]
    )
    review = f"Read the new cases, and mend or delete any that are wrong. Then run `{command}`."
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
        detectable_gain=outlook.provable_gain(cases),
        can_prove=outlook.can_prove(cases, gain),
        files=list(map(str, files)),
        calls=budget.calls,
        cost=budget.cost,
        next_step=review if written else "Grow again with another --writer and a new --output.",
    )


def _notices(suite: GrowingSuite, cases: list[Case], stop: Stop, path: Path) -> Iterator[Notice]:
    if suite.missing:
        message = f"It stopped {_short_of(suite)}, because {stop.cause}. {_carry_on(path)}"
        message += " Another --writer may find more." * (stop.reason == "writer_stalled")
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


def doubts(empty: EmptyAnswer, to: Destination, seeds: Seeds, budget: Budget) -> Iterator[Notice]:
    if empty.judge_failure:
        message = (
            f"The judge gave no verdict ({clip(empty.judge_failure, 200)}). From then on, criteria "
            "were screened by their wording alone."
        )
        yield Notice(code="judge_failed", message=message)
    if copied := [word for word in seeds.scripts if place_of(word) in to.copies]:
        message = (
            f"{join_truncated(copied)} was copied beside the file, but nothing that it imports. In "
            f"{seeds.path.parent}, a grown file needs no copies."
        )
        yield Notice(code="scripts_copied", message=message)
    if budget.dearest == 0 and any(cap.rule == "max_cost" for cap in budget.caps):
        message = "No call reported a cost, so --max-cost limited nothing."
        yield Notice(code="cost_unknown", message=message)


def _short_of(suite: GrowingSuite) -> str:
    return f"{suite.missing:,} short of {suite.target.size:,} {suite.target.unit}"


def _carry_on(path: Path) -> str:
    return f"To carry on, grow again with --cases {shlex.quote(str(path))} and a new --output."
