"""`ablate`: testing a skill's parts, then running the suggested cut whole."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.contracts.events import Ablated, AblationBegun, Version
from skillratchet.contracts.outputs import StageResult
from skillratchet.contracts.pool import (
    ARMS,
    Cut,
    Part,
    PartKind,
    Parts,
    PartWorth,
    RoundResults,
    Worth,
)
from skillratchet.contracts.runs import Trial
from skillratchet.experiment import stage
from skillratchet.experiment.metric_text import size_of
from skillratchet.experiment.stage import checked_edit, require_room
from skillratchet.gate.ablation_fit import (
    AblationDesign,
    PartEffect,
    is_safe_cut,
    tolerated_loss,
    worth_of,
)
from skillratchet.gate.pool_design import signed_values
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.search.diagnosis import run_train_cases
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import Pool, obstacle
from skillratchet.search.pool.round_run import TOLERATED_GAPS, results_of
from skillratchet.skill.markdown import parts_of, sections, without
from skillratchet.skill.target import split_withheld
from skillratchet.skill.tree import Package
from skillratchet.trials.arms import TrialPair
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.measure import MeasurePlan, TrialRow, measure, set_aside
from skillratchet.workspace.handle import Workspace

_MOST_PARTS = 200
SHARE_BEFORE_A_CUT = 0.6
_NOUNS = {"heading": "section with text", "bullet": "bullet", "file": "file besides SKILL.md"}
_PILOT_PAIRS = 20
_STILL_WORKING = 0.35
"""If the parts' effects add up, mixes pass at least half as often as the whole skill."""
_FEWEST_PAIRS, _MOST_PAIRS = 300, 1000
_PAIRS_AT_A_TIME = 40
_MORE_CALLS = "Run it again with a larger cap; the calls so far are used again."


def parts_to_test(
    evaluator: Evaluator, version: Version, by: PartKind, *, stage: bool
) -> list[Part]:
    """The agent is never run without a frozen section, which may be what keeps it safe."""
    workspace = evaluator.workspace
    if not workspace.registry.train:
        raise Refusal(
            "invalid_cases",
            "`ablate` runs train cases, and this experiment has none. Add cases with `cases grow`, "
            "and carry on with `start --from`.",
        )
    if cause := obstacle(evaluator.workspace):
        raise Refusal("usage_error", f"{cause}. `ablate` uses the pool's fit, so it cannot run.")
    if stage and version != workspace.state.best:
        raise Refusal("usage_error", "--stage shortens the best version. Name no other.")
    if stage:
        require_room(workspace.state)
    package, frozen = workspace.package(version), workspace.objective.frozen_sections
    shown, _ = split_withheld(package.files(), evaluator.suite.evaluation.withheld)
    parts = parts_of(package, by, shown)
    if len(parts) > _MOST_PARTS:
        raise Refusal(
            "limit_exceeded",
            f"--by {by} gives {len(parts):,} parts, and the limit is {_MOST_PARTS}. Choose larger "
            "parts.",
        )

    def is_frozen(part: Part) -> bool:
        sides = package, without(package, [part])
        before, after = ([sections(side, [part.path], name) for name in frozen] for side in sides)
        return before != after

    if kept := [part for part in parts if frozen and is_frozen(part)]:
        names = join_truncated(clip(part.name, 60) for part in kept)
        evaluator.warn(
            "parts_frozen", f"Frozen text stays in every call, so it has no figure: {names}."
        )
    if len(kept) == len(parts):
        message = f"The skill has no {_NOUNS[by]} to take out. Choose other parts with --by."
        raise Refusal("usage_error", message)
    return [part for part in parts if part not in kept]


@dataclass(frozen=True)
class AblationRun:
    """Makes an ablation's calls. It chooses how many parts to test at once, and for how long."""

    evaluator: Evaluator
    begun: AblationBegun
    share: float = 1
    """How much it may spend of what the caps leave. The rest is for the cuts that follow."""

    def run(self) -> tuple[AblationDesign, int, list[Worth]]:
        """Its design, how many pairs it ran, and each part's worth. It is recorded."""
        workspace, (design, pairs) = self.evaluator.workspace, self._piloted()
        sizes = self._sizes(design)
        # Retries, or a rough guess at cost or time, can meet a cap early. The pairs so far count.
        with suppress(OutOfBudgetError):
            for size in sizes:
                rows = design.rows(size)
                while len(pairs) < size:
                    pairs += self._pairs(rows[len(pairs) :][:_PAIRS_AT_A_TIME])
                worths = fitted(workspace, design, results_of(pairs), len(sizes))
                if all(map(self._is_settled, worths)):
                    break
        results = results_of(pairs)
        with workspace.transaction():
            event = Ablated(
                rules=workspace.rules.version,
                number=self.begun.number,
                at_once=design.at_once,
                looks=len(sizes),
                results=workspace.objects.add(results.to_bytes()),
                worths=fitted(workspace, design, results, len(sizes)),
            )
            if event not in workspace.state.noted(Ablated):
                workspace.commit(event)
        return design, len(pairs), event.worths

    def _is_settled(self, worth: Worth) -> bool:
        if self.begun.cut_of and is_safe_cut(self.evaluator.workspace.objective, worth):
            return True
        return worth.verdict != "unclear"

    def _piloted(self) -> tuple[AblationDesign, list[TrialPair]]:
        """A skill that stops working without half its parts would show every part as idle."""
        evaluator, workspace = self.evaluator, self.evaluator.workspace
        at_once = len(factors_of(workspace, self.begun))
        self._require_room(at_once)
        while True:
            design = design_of(workspace, self.begun, at_once)
            rows = design.rows(_PILOT_PAIRS)
            cases = [evaluator.suite.cases[name] for name in dict.fromkeys(r.case_id for r in rows)]
            whole = run_train_cases(evaluator, self.begun.version, cases)
            signal, pairs = evaluator.signal(), self._pairs(rows)
            if silence := signal.new_in(pairs):
                pilot = {self.begun.purpose: map(self._row, rows)}
                raise set_aside(evaluator, pilot, silence, pairs, "No part was judged.")
            of_mixes = _pass_rate([trial for pair in pairs for trial in pair.trials])
            of_whole = _pass_rate([each.trial for each in whole])
            if at_once == 1 or of_mixes >= _STILL_WORKING * of_whole:
                return design, pairs
            at_once = (at_once + 1) // 2

    def _affordable(self, share: float = 1) -> float:
        """In pairs, with those that are in hand."""
        evaluator = self.evaluator
        left, cap = evaluator.budget.calls_left()
        calls = left * share * (1 - cap.slack) if cap else left
        calls += evaluator.runner.cache.calls_in_hand(self.begun.purpose)
        return calls / evaluator.suite.calls_per_pair

    def _require_room(self, parts: int) -> None:
        pairs = 2 * (_PILOT_PAIRS + parts)
        if self._affordable() < pairs:
            calls = count(pairs * self.evaluator.suite.calls_per_pair, "call")
            raise Refusal(
                "budget_exhausted",
                f"Telling {count(parts, 'part')} apart takes at least {calls}, and the caps leave "
                "fewer. Raise them, or choose larger parts with --by.",
            )

    def _sizes(self, design: AblationDesign) -> list[int]:
        """The pairs after which to look. Under a flag's cap they double, up to that cap."""
        block = len(design.cases) * design.block_size
        usual = min(_MOST_PAIRS, block * math.ceil(_FEWEST_PAIRS / block))
        most = self._affordable(self.share)
        has_a_flag = any(not cap.lifetime for cap in self.evaluator.budget.caps)
        if not (has_a_flag and math.isfinite(most)):
            most = min(most, _MOST_PAIRS if self.begun.cut_of else usual)
        last = max(_PILOT_PAIRS, int(most))
        sizes = [usual * 2**n for n in range(last.bit_length()) if usual * 2**n * 1.5 <= last]
        return list(dict.fromkeys(design.whole(size) for size in (*sizes, last)))

    def _pairs(self, rows: Sequence[PartEffect]) -> list[TrialPair]:
        """A mix that breaks the agent fails its case, as long as the whole skill runs."""
        whole = self.evaluator.arm(self.begun.version)
        plan = MeasurePlan(purpose=self.begun.purpose, tolerated=TOLERATED_GAPS, control=whole)
        return measure(self.evaluator, list(map(self._row, rows)), plan)

    def _row(self, row: PartEffect) -> TrialRow:
        mixes = mixes_of(self.evaluator.workspace, self.begun, row)
        arms = list(map(self.evaluator.arm_of, mixes, ARMS))
        return TrialRow(self.evaluator.suite.cases[row.case_id], row.trial, arms)


def _pass_rate(trials: Sequence[Trial]) -> float:
    return sum(bool(trial.passed) for trial in trials) / max(1, len(trials))


@dataclass(frozen=True)
class CutSearch:
    """Runs a cut whole before it is staged, since small losses add up."""

    evaluator: Evaluator
    begun: AblationBegun
    """The ablation that measured each part."""
    cuts: list[Cut] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def safe_cut(self, parts: Sequence[PartWorth]) -> list[PartWorth]:
        """The parts that can go together.

        The idle ones run first and by themselves, or a harmful part's gain would hide their loss.
        """
        spare = self._spare(parts)
        harmful = [part for part in spare if part.verdict == "harms"]
        idle = [part for part in spare if part.verdict != "harms"]
        if idle and not self._is_safe(idle, share=0.7 if harmful else 1):
            idle = []
        return harmful + idle if harmful and self._is_safe(harmful + idle, share=1) else idle

    def _spare(self, parts: Sequence[PartWorth]) -> list[PartWorth]:
        """The harmful and idle parts, as far as the objective lets an edit take them out."""
        spare = [part for part in parts if part.verdict in ("harms", "no_effect")]
        cut: list[PartWorth] = []
        for part in sorted(spare, key=lambda part: (part.verdict != "harms", -part.bytes)):
            if refusal := _obstacle(self.evaluator.workspace, [*cut, part]):
                message = f"{clip(part.name)!r} stays in. {refusal.message}"
                self.notices.append(Notice(code="part_kept", message=message))
            else:
                cut.append(part)
        return cut

    def _is_safe(self, parts: Sequence[PartWorth], share: float) -> bool:
        objective = self.evaluator.workspace.objective
        cut, without = self._measured(parts, share), f"without {count(len(parts), 'part')}"
        if cut is None:
            code, why = "cut_unclear", f"The caps leave too few calls to run the skill {without}."
        elif is_safe_cut(objective, cut):
            return True
        elif cut.verdict == "helps":
            loss = size_of(cut.effect, objective.primary_metric)
            code, why = "cut_loses", f"Run {without}, the skill was worse by {loss}."
        else:
            loss = size_of(tolerated_loss(objective), objective.primary_metric)
            code, why = "cut_unclear", f"Run {without}, the skill may lose more than {loss}."
        advice = _MORE_CALLS if code == "cut_unclear" else "Try taking out fewer by hand."
        self.notices.append(Notice(code=code, message=f"{why} That cut was not staged. {advice}"))
        return False

    def _measured(self, parts: Sequence[PartWorth], share: float) -> Cut | None:
        """None if a cap leaves no room to begin."""
        begun, fields = self.begun, set(Part.model_fields)
        bare = [Part(**part.model_dump(include=fields)) for part in parts]
        own = begin(self.evaluator.workspace, begun.version, begun.by, bare, begun.number)
        try:
            _, pairs, [worth] = AblationRun(self.evaluator, own, share).run()
        except OutOfBudgetError:
            return None
        except Refusal as refusal:
            if refusal.code != "budget_exhausted":
                raise
            return None
        self.cuts.append(Cut(parts=[part.name for part in parts], pairs=pairs, **dict(worth)))
        return self.cuts[-1]


# An ablation in the ledger: its parts, its fit, and the shorter skill that it suggests.


def begin(
    workspace: Workspace,
    version: Version,
    by: PartKind,
    parts: Sequence[Part],
    cut_of: int | None = None,
) -> AblationBegun:
    """The same parts of the same version are the same ablation, so its calls are used again."""
    with workspace.transaction():
        name = workspace.objects.add(Parts(parts=list(parts)).to_bytes())
        earlier = workspace.state.noted(AblationBegun)
        for event in earlier:
            if (event.version, event.parts, event.cut_of) == (version, name, cut_of):
                return event
        event = AblationBegun(
            number=len(earlier) + 1, version=version, by=by, parts=name, cut_of=cut_of
        )
        workspace.commit(event)
        return event


def factors_of(workspace: Workspace, begun: AblationBegun) -> list[list[Part]]:
    """The groups of parts that come and go: each part alone or, for a cut, all as one."""
    parts = workspace.read(Parts, begun.parts).parts
    return [parts] if begun.cut_of else [[part] for part in parts]


def mixes_of(workspace: Workspace, begun: AblationBegun, row: PartEffect) -> list[Package]:
    """The skill on each side of a pair."""
    package, factors = workspace.package(begun.version), factors_of(workspace, begun)
    return [
        without(package, (part for n in row.lacking(side) for part in factors[n]))
        for side in (0, 1)
    ]


def design_of(workspace: Workspace, begun: AblationBegun, at_once: int) -> AblationDesign:
    evaluation = workspace.objective.evaluation
    return AblationDesign(
        seed=evaluation.seed if evaluation else 0,
        cases=[case.id for case in workspace.registry.for_the_search],
        parts=len(factors_of(workspace, begun)),
        at_once=at_once,
    )


def fitted(
    workspace: Workspace, design: AblationDesign, results: RoundResults, looks: int
) -> list[Worth]:
    objective, (cases, _, trials) = workspace.objective, Pool.of(workspace).validation_size
    values, is_rate = signed_values(objective, results, cases * trials)
    thresholds, rows = validation_thresholds(workspace.rules, objective), design.rows(len(values))
    return worth_of(thresholds, rows, values, is_rate=is_rate, looks=looks)


def stage_without(
    workspace: Workspace, version: Version, cut: Sequence[PartWorth]
) -> tuple[StageResult | None, list[Notice]]:
    """`cut` has been run whole on `version`. It is empty if no part was shown to be safe to cut."""
    if not cut:
        message = "No part was shown to be safe to take out, so nothing was staged."
        return None, [Notice(code="nothing_staged", message=message)]
    if version != workspace.state.best:
        message = "Another version became the best while this ran, so nothing was staged."
        return None, [Notice(code="nothing_staged", message=message)]
    notices = []
    if not workspace.objective.tie_breaker and all(part.verdict != "harms" for part in cut):
        message = (
            "The gate asks for a gain, and this skill is only shorter. To let that pass, start a "
            "successor whose objective has `tie_breaker: {metric: package_bytes, margin: 0.03}`."
        )
        notices.append(Notice(code="no_tie_breaker", message=message))
    names = join_truncated((clip(part.name, 60) for part in cut), 12)
    proposal = stage.Proposal(
        hypothesis=f"It loses little or nothing without {count(len(cut), 'part')}: {names}"
    )
    return stage.stage(workspace, without(workspace.package(version), cut), proposal), notices


def _obstacle(workspace: Workspace, cut: Sequence[Part]) -> Refusal | None:
    state = workspace.state
    best = workspace.package(state.best)
    try:
        shorter = without(best, cut)
        changes, _ = checked_edit(
            state.rules, state.objective, best, shorter, state.first_best.bytes
        )
        stage.package_checks(workspace, stage.Proposal(hypothesis=""), best, shorter, changes)
    except Refusal as refusal:
        if refusal.code not in stage.EDIT_FAULTS:
            raise
        return refusal
    return None
