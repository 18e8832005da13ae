"""The stop rule that has ended a search, with its sentence."""

from skillratchet.base.phrases import count, dollars
from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import Objective
from skillratchet.gate.stops import Overrun, Progress, Stop, first_overrun, noise_overrun
from skillratchet.gate.versions import Rules


def stop_for(rules: Rules, objective: Objective, progress: Progress) -> Stop | None:
    if progress.declared or not (found := first_overrun(rules, objective, progress)):
        return progress.declared
    return Stop(found.rule, _stop_message(found, progress))


def noise_stop(rules: Rules, min_delta: float, noise: Noise) -> Stop | None:
    found = noise_overrun(rules, min_delta, noise)
    return Stop(found.rule, _stop_message(found, Progress())) if found else None


def _stop_message(overrun: Overrun, progress: Progress) -> str:
    rule, used, limit, family = overrun
    match rule:
        case "noise":
            return (
                f"Two runs of one skill differ by about {100 * used:.1f} points, which is more "
                f"than the {100 * limit:g}-point effect to be detected."
            )
        case "plateau":
            what = "A candidate was" if limit == 1 else f"{limit:,} candidates in a row were"
            return f"{what} rejected, which is all that `plateau_limit` allows."
        case "max_family_share":
            return (
                f"Family {family} gives {used:.0%} of the accepted gain; the limit is {limit:.0%}."
            )
        case "max_growth_per_point":
            return (
                f"The skill grew by {used:,} bytes for {progress.points_gained:.1f} points of "
                f"gain; the limit is {limit:,g} bytes a point."
            )
        case "max_cost":
            what, allowed = f"spent {dollars(used)}", dollars(limit)
        case "max_calls":
            what, allowed = f"made {count(int(used), 'call')}", f"{limit:,}"
        case _:
            what, allowed = f"tried {count(int(used), 'candidate')}", f"{limit:,}"
    return f"The experiment has {what}, and its `{rule}` is {allowed}."
