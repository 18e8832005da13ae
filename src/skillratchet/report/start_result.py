"""The result of `start`: what the suite can prove, in words, and the commands that come next."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillratchet.base.phrases import count, points
from skillratchet.base.shell_quoting import Word, command, given
from skillratchet.cases import planner
from skillratchet.cases.provenance_notices import model_labelled_sentence
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import SPLITS
from skillratchet.contracts.suites import NightCost, StartResult, SuitePower
from skillratchet.gate.thresholds import is_modelled, validation_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.report.step_arguments import SANDBOX_FLAGS
from skillratchet.starting.destinations import Destinations
from skillratchet.starting.proposal import StartRequest
from skillratchet.starting.run_start import Started

_DRASTIC = 0.5
_NOT_MODELLED = "What passes the gate. Its chance of that is worked out only for a pass rate."


def start_result(request: StartRequest, started: Started) -> StartResult:
    cases, steps = started.cases, _Steps(request, started.places)
    sizes = Counter(case.split for case in cases)
    power = planner.suite_power(started.objective, cases)
    claims = _possible_claims(started.objective, power, cases)
    lines = [f"{label}: {text}" for label, text in claims.items()]
    if written := model_labelled_sentence(power.model_labelled_cases, len(cases)):
        lines.insert(3, written)  # after the three kinds of claim
    return StartResult(
        event="started",
        warnings=started.notices,
        head=started.head,
        objective=str(started.places.objective),
        workspace=str(started.places.workspace),
        case_file=str(started.case_file),
        cases=len(cases),
        splits={split: sizes[split] for split in SPLITS},
        probe=started.trial,
        calls=started.budget.calls,
        cost=started.budget.cost,
        can_prove="\n".join(lines),
        claims=claims,
        power=power,
        night=started.night,
        check_step=steps.check(),
        grow_steps=steps.grow(power.more_cases[0].cases) if power.more_cases else [],
        next_step=steps.first(started.night, has_train=sizes["train"] > 0),
    )


def _possible_claims(
    objective: Objective, found: SuitePower, cases: Sequence[Case]
) -> dict[str, str]:
    """What these cases allow under each kind of claim, and then what more of them would buy."""
    is_known = is_modelled(validation_thresholds(current_rules(), objective))
    claims = {
        "Proven": " ".join(_proven(found, cases)) if is_known else _NOT_MODELLED,
        "On these cases": "`check` shows whether an edit made these very cases better or worse. It "
        "promotes nothing.",
        "Likely": "A gain that does not pass the gate is only an estimate.",
    }
    if found.more_cases:
        claims["More cases"] = " ".join(_more_cases(found))
    return claims


def _points(gain: float) -> str:
    """Rounded up, so that it promises no more than is so."""
    return points(math.ceil(round(100 * gain, 6)) / 100)


def _proven(found: SuitePower, cases: Sequence[Case]) -> Iterator[str]:
    validation = [case for case in cases if case.split == "validation"]
    units, gain, fewest = found.validation_units, found.detectable_gain, found.fewest_repairs
    held_out = count(units, "validation family", "validation families")
    held_out = count(units, "validation case") if units == len(validation) else held_out
    if fewest is None:
        yield f"Nothing. With {held_out}, even an edit that mends all fails the gate."
        return
    if gain is None or gain > _DRASTIC:
        yield "Only a drastic gain, and `evaluate` says whether enough cases fail for one."
    yield f"An edit must mend at least {fewest:,} of the {held_out}, and more if it breaks any."
    yield from _one_way_only(validation, fewest)
    if gain:
        yield (
            f"A true gain of {_points(gain)} on cases like these passes 4 times in 5, if "
            f"{found.flip_rate:.0%} of verdicts flip on a rerun."
        )
    if sealed := sum(case.split == "test" for case in cases):
        yield f"To ship, it must then pass again on {count(sealed, 'sealed case')}."
    else:
        yield "No case is sealed for a final test, so a gain will run high."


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
        yield f"From {planner.FEWEST_FOR_A_TEST} on, some are sealed for a final test."


@dataclass(frozen=True)
class _Steps:
    """The commands that `start` prints, made from what it was given."""

    request: StartRequest
    places: Destinations

    def first(self, night: NightCost, *, has_train: bool) -> str:
        """A night if something can propose edits, and else the baseline's results to edit from.

        With no train case, a proposer would be guessing.
        """
        where: list[Word] = ["--workspace", self.places.workspace, "--jobs", night.jobs]
        if not has_train or (proposer := self._proposer()) is None:
            return command("evaluate", *where, *(["--split", "train"] if has_train else []))
        return command("run", *where, "--proposer", proposer, "--max-calls", night.calls)

    def _proposer(self) -> str | None:
        """The agent's model, or else the judge's. `openai:MODEL` goes to the agent's endpoint."""
        agent, judge = self.request.setup.agent, self.request.setup.judge
        if isinstance(agent.settings, EndpointAgent):
            return f"openai:{agent.settings.model}"
        return next((each.name for each in (agent, judge) if each and each.is_a_model), None)

    def check(self) -> str:
        """Given the workspace, `check` leaves its sealed cases alone and records its look."""
        workspace = self.places.workspace
        against: list[Word] = ["--against", workspace / "snapshots" / "baseline"]
        flags = [*self._agent_flags(), *self._case_flags(), *against, "--workspace", workspace]
        return command("check", self.request.skill, *flags)

    def grow(self, size: int) -> list[str]:
        """`cases grow`, which hides sealed cases, and the `start` that carries on."""
        setup, workspace, grown = self.request.setup, self.places.workspace, self.places.grown_cases
        models = (each.name for each in (setup.agent, setup.judge) if each and each.is_a_model)
        grow: list[Word] = ["--to", size, "--writer", next(models, "AGENT"), "--output", grown]
        grow += [*self._case_flags(), "--workspace", workspace]
        grow += ["--grader", setup.grader] if setup.grader else []
        # An endpoint has no choice of skill, so it could not run a case that must not trigger one.
        grow += ["--near-misses", 0] if isinstance(setup.agent.settings, EndpointAgent) else []
        again = [*self._agent_flags(), "--triggers" if self.request.triggers else "--cases", grown]
        yes = ["--yes"] if self.request.yes else []
        return [
            command("cases", "grow", self.request.skill, *grow),
            command("start", self.request.skill, *again, "--from", workspace, *yes),
        ]

    def _case_flags(self) -> list[Word]:
        return ["--cases", self.request.case_file] if self.request.case_file else []

    def _agent_flags(self) -> list[Word]:
        setup = self.request.setup
        flags: dict[str, Word | None] = {
            "--agent": setup.agent.name,
            "--judge": setup.judge.name if setup.judge else None,
            "--grader": setup.grader,
            "--siblings": setup.siblings,
            "--timeout": f"{setup.timeout:g}" if setup.timeout else None,
        }
        return [*given(flags), *SANDBOX_FLAGS[setup.sandbox]]
