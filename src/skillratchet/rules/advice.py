"""What would justify trying a rejected idea again."""

from skillratchet.contracts.decision import Check
from skillratchet.rules.effect import Effect
from skillratchet.rules.metrics import format_number
from skillratchet.rules.thresholds import Thresholds
from skillratchet.stats.mcnemar import cases_to_confirm


def cases_needed(thresholds: Thresholds, failed: list[Check], effect: Effect | None) -> int | None:
    """Only for a gain that was large enough, but uncertain."""
    kinds = {check.kind for check in failed}
    if effect is None or "primary" in kinds or "uncertainty" not in kinds or effect.tail.z <= 0:
        return None
    return cases_to_confirm(effect.cases, effect.tail.z, thresholds.alpha)


def retry_advice(failed: list[Check], effect: Effect | None, needed: int | None) -> list[str]:
    advice = []
    for check in failed:
        if check.kind == "uncertainty" and effect and needed:
            spread = ", in proportionally more families" if effect.units < effect.cases else ""
            advice.append(
                f"More evidence: if the gain is real, about {needed:,} cases would show it 4 "
                f"times in 5 (this run had {effect.cases:,}{spread}). New cases need a successor "
                "experiment (`init --from`)."
            )
        elif check.kind == "primary":
            advice.append(
                f"A stronger edit: one that gains more than {format_number(check.limit)}, where "
                f"this gained {format_number(check.observed or 0)}."
            )
        elif check.kind in ("constraint", "protected", "cost"):
            advice.append(
                f"A revised edit that meets {check.name} ({check.op} {format_number(check.limit)})."
            )
    return advice
