"""How large the suite should be, and what it can prove at the size that it reached."""

from skillratchet.analysis import sizing
from skillratchet.analysis.split import groups_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.objective import MIN_DELTA
from skillratchet.growing.families import Families
from skillratchet.growing.seeds import Seeds
from skillratchet.growing.suite import Target
from skillratchet.stats import power

MOST_CASES = 5_000
_LARGE_GAIN = 0.3
NEAR_MISSES, NEAR_MISSES_AMONG_TRIGGERS = 0.1, 0.5


def unsized(seeds: Seeds) -> Refusal:
    """The usual gain takes hundreds of cases, which nobody should pay for unawares."""
    usual, large = (sizing.units_needed(gain) for gain in (power.REFERENCE_GAIN, _LARGE_GAIN))
    return Refusal(
        "usage_error",
        f"Say how far to grow the {count(len(seeds.cases), 'seed')}: --to N cases, or enough to "
        f"prove a --gain. `--gain {_LARGE_GAIN}` takes {large} families, and `--gain "
        f"{power.REFERENCE_GAIN}` takes {usual}, at one call for every 5 to 10.",
    )


def target_for(seeds: Seeds, to: int | None, gain: float, near_misses: float | None) -> Target:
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
        return Target(to, "cases", near_misses)
    needed, families = sizing.units_needed(gain), len(Families(seeds.cases))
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
    return Target(needed, "families", near_misses)


def provable_gain(cases: list[Case]) -> float | None:
    """With the splits that they name, or else those that `start` would give them."""
    if not all(case.split for case in cases):
        return sizing.provable_gain(len(groups_of(cases)))
    units = len(groups_of([case for case in cases if case.split == "validation"]))
    return power.detectable_gain(sizing.gate_design(units)) if units else None


def can_prove(cases: list[Case], gain: float) -> str:
    families, provable = len(groups_of(cases)), provable_gain(cases)
    needed = sizing.units_needed(gain)
    split = "in their splits" if all(case.split for case in cases) else "as `start` would use them"
    what = (
        f"a true gain of {points(round(provable, 2))} or more passes validation 4 times in 5"
        if provable
        else "no gain passes validation 4 times in 5"
    )
    more = ""
    if needed and needed > families:
        more = f" A gain of {points(gain)} takes {needed:,} families."
    noise = f"if {sizing.FLIP_RATE:.0%} of verdicts flip on a rerun"
    return f"If the families are all different tasks, then {split}, {what}, {noise}.{more}"


def points(share: float) -> str:
    return f"{round(100 * share, 1):g} points"


def in_families(number: int) -> str:
    return count(number, "family", "families")
