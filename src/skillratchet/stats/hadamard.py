"""Coins that are fair one by one, and that cancel exactly over a block of tosses."""

import numpy as np

from skillratchet.stats.sampling import Stream


def block_size(coins: int) -> int:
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
