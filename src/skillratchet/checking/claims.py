"""What a sample of trials lets a check claim, and about which cases."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from skillratchet.checking.rounds import ALPHA, CheckSample, means, score_of
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.checks import Scope, Verdict
from skillratchet.contracts.runs import Trial
from skillratchet.gate.estimating import effect_of_cases
from skillratchet.gate.metrics import MetricSpec
from skillratchet.gate.pairing import PairedCase, count_units, unit_for
from skillratchet.gate.thresholds import FEWEST_UNITS
from skillratchet.gate.versions import current_rules
from skillratchet.stats.mcnemar import round_p

_VERDICTS: dict[int, Verdict] = {1: "better", -1: "worse", 0: "inconclusive"}


@dataclass(frozen=True, kw_only=True)
class Claim:
    verdict: Verdict
    scope: Scope | None
    parent: float
    candidate: float
    interval: tuple[float, float]
    p_value: float | None
    units: int = 0
    """The independent cases behind a claim about cases like these."""
    tuned: int = 0
    """How many cases the change brought or quotes. No claim about other cases rests on them."""
    unconfirmed: int = 0
    """The direction of a change that the rounds showed, and fresh trials did not."""
    is_lead_too_small: bool = False
    margin: float | None = None
    pass_rates: tuple[float, float]
    """The parent's and the candidate's. No test is made of these."""

    @property
    def difference(self) -> float:
        return round(self.candidate - self.parent, 12)


def claim_of(sample: CheckSample, cases: Sequence[CaseEntry], tuned: Collection[str] = ()) -> Claim:
    """`tuned` has the ids of the cases that the change brought or quotes."""
    pairs = sample.weighted()
    parent, candidate = means(pairs, score_of)
    # The test sees rounded scores, so it could point the wrong way by under 0.2 points.
    way = sample.direction if sample.direction * (candidate - parent) > 0 else 0
    is_tested = sample.stop != "cap" and way == sample.look.direction
    is_lead_too_small = sample.is_lead_too_small()
    claim = Claim(
        verdict=_VERDICTS[way],
        scope="these_cases" if way else None,
        parent=parent,
        candidate=candidate,
        interval=sample.interval(),
        p_value=round_p(sample.look.p_value) if is_tested else None,
        tuned=sum(case.id in tuned for case in cases),
        unconfirmed=0 if is_lead_too_small else sample.look.direction - sample.direction,
        is_lead_too_small=is_lead_too_small,
        margin=sample.design.margin,
        pass_rates=means(pairs, lambda trial: bool(trial.passed)),
    )
    if way:
        return _widened(claim, sample, {n: c for n, c in enumerate(cases) if c.id not in tuned})
    return replace(claim, verdict="no_worse", scope="these_cases") if _is_safe(sample) else claim


def _is_safe(sample: CheckSample) -> bool:
    """A mean within the margin is not enough, if a case was harmed or nothing passed at all."""
    cases = range(sample.design.cases)
    return (
        sample.is_within_margin()
        and not any(sample.is_clear(case, -1) for case in cases)
        and any(new.passed for case in cases for _, new in sample.pairs_of(case))
    )


def _widened(claim: Claim, sample: CheckSample, cases: dict[int, CaseEntry]) -> Claim:
    """To cases like these, if the gate's own test agrees, with the case or family as its unit.

    Any look could have been the one that stopped, so this one gets only its share of the error.
    That test is fooled by small gains that hide rare large losses, so the interval, which allows
    for unseen ones, must clear zero too.
    """
    design, rules, way = sample.design, current_rules(), sample.direction
    if (units := count_units(rules, list(cases.values()), None)) < FEWEST_UNITS:
        return claim
    paired = []
    for position, case in cases.items():
        pairs = [pair for block in sample.blocks[position][: sample.rounds] for pair in block]
        parent, candidate = ([_scored(pair[n]) for pair in pairs] for n in (0, 1))
        paired.append(
            PairedCase(
                case.id, case.family, (), parent, candidate, len(pairs), case.input, case.files
            )
        )
    spec, unit = MetricSpec("score", "mean"), unit_for(paired, None)
    alpha = (design.spent[sample.rounds - 1] - [0, *design.spent][sample.rounds - 1]) / 2
    effect = effect_of_cases(rules, paired, "score", spec, way, unit)
    low, high = (round(limit, 12) for limit in effect.interval(1 - ALPHA))
    if effect.tail.at_or_above > alpha + 1e-12 or min(way * low, way * high) <= 0:
        return claim
    return replace(claim, scope="cases_like_these", interval=(low, high), units=units)


def _scored(trial: Trial) -> Trial:
    return Trial(trial.passed, values={"score": score_of(trial)})
