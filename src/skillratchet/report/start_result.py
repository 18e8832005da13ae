"""The result of `start`: what the suite can prove, in words, and the commands that come next."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillratchet.base.phrases import count, points
from skillratchet.base.shell_quoting import Word, command, given
from skillratchet.cases import planner
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.provenance_notices import model_labelled_sentence
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.contracts.objective import SCORE, Objective
from skillratchet.contracts.runs import SPLITS
from skillratchet.contracts.suites import StartResult, SuitePower
from skillratchet.gate.thresholds import is_modelled, validation_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.report.step_arguments import agent_flags
from skillratchet.starting.proposal import StartRequest
from skillratchet.starting.run_start import Started

_DRASTIC = 0.5
_NOT_MODELLED = "What passes the gate. Its chance of that is worked out only for a pass rate."


def start_result(request: StartRequest, started: Started) -> StartResult:
    cases, places = started.cases, started.places
    sizes = Counter(case.split for case in cases)
    power = planner.suite_power(started.objective, cases, started.gain_in_hand)
    claims = _possible_claims(started.objective, power, cases)
    lines = [f"{label}: {text}" for label, text in claims.items()]
    if written := model_labelled_sentence(case.tags for case in cases):
        lines.insert(3, written)  # after the three kinds of claim
    more = power.more_cases
    return StartResult(
        event="started",
        warnings=started.notices,
        head=started.head,
        objective=str(places.objective),
        workspace=str(places.workspace),
        case_file=str(started.case_file),
        cases=len(cases),
        holdout=started.objective.holdout,
        splits={split: sizes[split] for split in SPLITS},
        probe=started.trial,
        calls=started.budget.calls,
        cost=started.budget.cost,
        can_prove="\n".join(lines),
        claims=claims,
        power=power,
        night=started.night,
        check_step=_check_step(request, places.workspace),
        grow_steps=_grow_steps(request, started, more[0].cases) if more else [],
        next_step=_first_step(request.setup, started, has_train=sizes["train"] > 0),
    )


def _possible_claims(
    objective: Objective, found: SuitePower, cases: Sequence[Case]
) -> dict[str, str]:
    """What these cases allow under each kind of claim, and then what more of them would buy."""
    is_known = is_modelled(validation_thresholds(current_rules(), objective))
    is_known |= (objective.primary_metric, objective.direction) == (SCORE, "maximize")
    claims = {
        "Proven": " ".join(_proven(objective, found, cases)) if is_known else _NOT_MODELLED,
        "On these cases": "`check` shows whether an edit made these very cases better or worse. It "
        "promotes nothing.",
        "Likely": "A draft that did better on cases which did not choose it, but has no proof yet.",
    }
    if found.more_cases:
        claims["More cases"] = " ".join(_more_cases(found))
    return claims


def _points(gain: float) -> str:
    """Rounded up, so that it promises no more than is so."""
    return points(math.ceil(round(100 * gain, 6)) / 100)


def _proven(objective: Objective, found: SuitePower, cases: Sequence[Case]) -> Iterator[str]:
    is_single, is_scored = objective.holdout == "single", objective.primary_metric == SCORE
    deciding = [case for case in cases if case.split == ("test" if is_single else "validation")]
    kind, units = (
        ("sealed", found.test_units) if is_single else ("validation", found.validation_units)
    )
    gain, fewest = found.detectable_gain, found.fewest_repairs
    held_out = count(units, f"{kind} family", f"{kind} families")
    held_out = count(units, f"{kind} case") if units == len(deciding) else held_out
    if fewest is None:
        yield f"Nothing. With {held_out}, even an edit that mends all fails the gate."
        return
    if gain is None or gain > _DRASTIC:
        yield "Only a drastic gain, and `evaluate` says whether enough cases fail for one."
    if is_scored:
        yield f"An edit must meet more criteria on at least {fewest:,} of the {held_out}."
    else:
        yield f"An edit must mend at least {fewest:,} of the {held_out}, and more if it breaks any."
    yield from _one_way_only(deciding, fewest)
    at_least = "at least " if is_scored else ""
    if gain:
        yield (
            f"A true gain of {_points(gain)} on cases like these passes {at_least}4 times in 5, if "
            f"{found.flip_rate:.0%} of verdicts flip on a rerun."
        )
    if not (sealed := sum(case.split == "test" for case in cases)):
        yield "No case is sealed for a final test, so a gain will run high."
    elif not is_single:
        yield f"To ship, it must then pass again on {count(sealed, 'sealed case')}."
    if (chance := found.chance_of_shipping) is not None:
        yield f"A true gain of {_points(found.gain)} ships {at_least}{chance:.0%} of the time."


def _one_way_only(validation: Sequence[Case], fewest: int) -> Iterator[str]:
    """A description usually errs one way, and then only the queries of one kind can be mended."""
    kinds = Counter(case.should_trigger for case in validation)
    if kinds[None] or min(kinds[True], kinds[False]) >= 2 * fewest:
        return
    yield f"Of the queries, {kinds[True]:,} should trigger the skill and {kinds[False]:,} not."
    faults = {"too rarely": kinds[True], "too often": kinds[False]}
    if hopeless := [fault for fault, size in faults.items() if size < fewest]:
        yield f"A cure for firing {' or '.join(hopeless)} cannot pass by itself."
    if barely := [fault for fault, size in faults.items() if size == fewest]:
        yield f"A cure for firing {' or '.join(barely)} passes only if all {fewest} fail now."


def _more_cases(found: SuitePower) -> Iterator[str]:
    sizes = ", ".join(f"{_points(s.gain)} with {s.cases:,}" for s in found.more_cases)
    yield f"`cases grow` drafts them. Distinct tasks would prove {sizes}."
    if not found.test_units:
        yield f"From {planner.FEWEST_FOR_TRAIN} on, some are sealed for a final test."


def _first_step(setup: FlagSetup, started: Started, *, has_train: bool) -> str:
    """A night if something can propose edits, and else the baseline's results to edit from.

    With no train case, a proposer would be guessing. `openai:MODEL` goes to the agent's endpoint.
    """
    night, agent = started.night, setup.agent.settings
    where: list[Word] = ["--workspace", started.places.workspace, "--jobs", night.jobs]
    proposer = f"openai:{agent.model}" if isinstance(agent, EndpointAgent) else _model_in(setup)
    if not has_train or proposer is None:
        return command("evaluate", *where, *(["--split", "train"] if has_train else []))
    return command("run", *where, "--proposer", proposer, "--max-calls", night.calls)


def _check_step(request: StartRequest, workspace: Path) -> str:
    """Given the workspace, `check` leaves its sealed cases alone and records its look."""
    baseline = workspace / "snapshots" / "baseline"
    flags = given({"--cases": request.case_file, "--against": baseline, "--workspace": workspace})
    return command("check", request.skill, *agent_flags(request.setup), *flags)


def _grow_steps(request: StartRequest, started: Started, size: int) -> list[str]:
    """`cases grow`, which hides sealed cases, and the `start` that carries on."""
    setup, places = request.setup, started.places
    grown, is_gathered = places.grown_cases, started.case_file == places.gathered_cases
    grow: dict[str, Word | None] = {
        "--to": size,
        "--writer": _model_in(setup) or "AGENT",
        "--output": grown,
        "--cases": places.gathered_cases if is_gathered else request.case_file,
        "--workspace": places.workspace,
        "--grader": setup.grader,
        # An endpoint has no choice of skill, so it could not run a case that must not trigger one.
        "--near-misses": "0" if isinstance(setup.agent.settings, EndpointAgent) else None,
    }
    again = [*agent_flags(setup), "--triggers" if request.triggers else "--cases", grown]
    yes = ["--yes"] if request.yes else []
    return [
        command("cases", "grow", request.skill, *given(grow)),
        command("start", request.skill, *again, "--from", places.workspace, *yes),
    ]


def _model_in(setup: FlagSetup) -> str | None:
    """The agent's model, or else the judge's."""
    named = (each for each in (setup.agent, setup.judge) if each)
    return next((each.name for each in named if each.is_a_model), None)
