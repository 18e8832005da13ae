"""Seeded random draws and balanced coins.

They depend on the evidence alone and not on a library's generator, so an audit can replay them.
"""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skillratchet.base.canonical import canonical
from skillratchet.stats.binomial import Floats
from skillratchet.stats.mcnemar import ResamplingLimits, Tail


class Stream:
    """Random numbers from SHAKE-256 of the evidence's hash and a block counter."""

    def __init__(self, evidence: object) -> None:
        self._seed = hashlib.sha256(canonical(evidence)).digest()
        self._block = 0

    def _bytes(self, size: int) -> bytes:
        self._block += 1
        return hashlib.shake_256(self._seed + self._block.to_bytes(8, "big")).digest(size)

    def bits(self, rows: int, columns: int) -> NDArray[np.uint8]:
        raw = np.frombuffer(self._bytes((rows * columns + 7) // 8), dtype=np.uint8)
        return np.unpackbits(raw)[: rows * columns].reshape(rows, columns)

    def keys(self, *shape: int) -> NDArray[np.uint32]:
        return np.frombuffer(self._bytes(4 * int(np.prod(shape))), dtype="<u4").reshape(shape)


def sampled_tail(
    draw: Callable[[int], Floats], cost: int, observed: int, z: float, limits: ResamplingLimits
) -> Tail:
    """Estimate a tail from `draw(n)`, counting the observed arrangement as one more draw."""
    draws = min(limits.max_draws, max(limits.min_draws, limits.sampled_work // cost))
    batch = max(1, limits.block_cells // cost)
    above, at_or_above = 0, 1
    for start in range(0, draws, batch):
        totals = draw(min(batch, draws - start))
        above += int((totals > observed).sum())
        at_or_above += int((totals >= observed).sum())
    return Tail(above / (draws + 1), at_or_above / (draws + 1), z, draws)


def coarsen(values: list[int], bits: int) -> list[int]:
    """Round to at most `bits` bits, symmetrically, so that float sums of them are exact."""
    shift = max(0, max(map(abs, values)).bit_length() - bits)
    half = (1 << shift) >> 1
    return [((abs(v) + half) >> shift) * (1 if v > 0 else -1) for v in values]


def block_size(coins: int) -> int:
    """The tosses over which `balanced_signs` makes this many fair coins cancel exactly."""
    return max(4, 1 << (coins - 1).bit_length())


def balanced_signs(about: object, size: int, toss: int) -> list[int]:
    """Row `toss` of a run of Hadamard matrices, whose columns are shuffled and negated at random.

    Within each `size` rows, any two columns agree in just half. `size` is a power of two.
    """
    block, row = divmod(toss, size)
    keys = Stream([about, size, block]).keys(2, size)
    columns = np.argsort(keys[0], kind="stable").tolist()
    return [
        1 - 2 * (((row & column).bit_count() + flip) % 2)
        for column, flip in zip(columns, keys[1].tolist(), strict=True)
    ]
