"""Which train cases a round runs, and which edits each of their two calls has.

Every draw comes from a hash of the seed and the round's number, so an audit makes the same.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from skillratchet.rules.pool.constants import PoolRules
from skillratchet.rules.pool.rounds import FIRST, SECOND, Round
from skillratchet.stats import hadamard
from skillratchet.stats.sampling import Stream

Sides = tuple[set[str], set[str]]
_GOLDEN = 0.6180339887498949
"""Steps of this size spread most evenly over a circle, so rounds take the cases in turn."""
_KEYS = 2**32
_FEW_EDITS = 4


@dataclass(frozen=True, kw_only=True)
class Contest:
    """The live edits, oldest first, and what ties each to the others."""

    edits: Sequence[str]
    rivals: Mapping[str, frozenset[str]]
    needs: Mapping[str, frozenset[str]]
    sits_out: Mapping[str, Collection[str]]


def draw_rates(rules: PoolRules, cases: Sequence[str], rounds: Sequence[Round]) -> list[float]:
    """A case whose latest results are all alike tells little, so it is drawn less often."""
    results = defaultdict[str, list[float]](list)
    for each in reversed(rounds):
        for pair, values in zip(each.plan.pairs, each.values.tolist(), strict=True):
            if len(seen := results[pair.case_id]) < rules.results_remembered:
                seen += [value if value == value else 0 for value in values]

    def rate(seen: list[float]) -> float:
        unusual = len(seen) - max(Counter(seen).values(), default=0)
        share = min(0.5, (unusual + 0.4) / (len(seen) + 0.8))
        return max(rules.rarest_draw, (4 * share * (1 - share)) ** 2)

    return [rate(results[case]) for case in cases]


def drawn_cases(
    seed: int, number: int, size: int, rates: Sequence[float]
) -> Iterator[tuple[int, float]]:
    """Positions of `size` cases, by systematic sampling, each with the weight that undoes it."""
    keys = Stream(["pool", seed]).keys(len(rates)).tolist()
    order = sorted(range(len(rates)), key=keys.__getitem__)
    ends, at = list(accumulate(rates[case] for case in order)), 0
    for step in range(size):
        while at + 1 < len(ends) and ends[at] <= (number * _GOLDEN % 1 + step) * ends[-1] / size:
            at += 1
        yield order[at], round(ends[-1] / len(rates) / rates[order[at]], 4)


def shares_in_play(rules: PoolRules, rounds: Sequence[Round]) -> Sequence[float]:
    """With a few ruinous edits in the pool, nearly every half has one, and pairs tell nothing."""
    if not rounds:
        return [1]
    sizes = [pair.sides.count(FIRST) + pair.sides.count(SECOND) for pair in rounds[-1].plan.pairs]
    fullest = [
        n for n, size in zip(rounds[-1].passes, sizes, strict=True) if size >= 0.7 * max(sizes)
    ]
    is_swamped = max(sizes) >= _FEW_EDITS and sum(fullest) < rules.swamped_rate * 2 * len(fullest)
    return rules.thinned_shares if is_swamped else [1]


def coins_for(seed: int, edits: Sequence[str], case: str, trial: int) -> dict[str, int]:
    """Each edit's side, as +1 or -1. `edits` are all that have been in the pool.

    Over a case's trials, any two edits share a side as often as not. So what one does there is not
    put down to the other.
    """
    signs = hadamard.balanced_signs(["pool", seed, case], hadamard.block_size(len(edits)), trial)
    return dict(zip(edits, signs, strict=False))


def mixes(
    rules: PoolRules,
    contest: Contest,
    stream: Stream,
    *,
    coins: Mapping[str, int],
    settled: Collection[str],
    case: str,
    share: float,
) -> Sides:
    """A random half of the edits under test, and the other half. Both have the settled ones.

    Rivals take turns. In half of the pairs two of them may meet, and in the rest only one plays.
    """
    [[may_meet, *_], *draws] = stream.keys(len(contest.edits) + 1, 2).tolist()
    sides: Sides = set(), set()
    everywhere = []
    for (_, turn), name in sorted(zip(draws, contest.edits, strict=True)):
        sits_out = case in contest.sits_out[name]
        plays = not sits_out and turn < (rules.recheck_share if name in settled else share) * _KEYS
        if name in settled and not plays:
            everywhere.append(name)
        elif plays:
            free = [side for side in sides if side.isdisjoint(contest.rivals[name])]
            if len(free) == 2 or (free and may_meet % 2):
                free[(coins[name] < 0) % len(free)].add(name)
    for name in everywhere:
        for side in sides:
            if side.isdisjoint(contest.rivals[name]):
                side.add(name)
    return _workable(contest, sides, case)


def whole_draft(contest: Contest, draft: Collection[str], case: str) -> Sides:
    return _workable(contest, (set(draft), set()), case)


def _workable(contest: Contest, sides: Sides, case: str) -> Sides:
    """Without an edit that lacks what it needs, or that would be tested on its own case."""
    for name in contest.edits:
        for side in sides if contest.needs[name] else ():
            if not contest.needs[name] <= side:
                side.discard(name)
        if case in contest.sits_out[name] and (name in sides[0]) != (name in sides[1]):
            for side in sides:
                side.discard(name)
    return sides
