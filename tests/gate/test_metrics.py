"""Measured values as whole numbers."""

import random
from decimal import Decimal

from skillratchet.contracts.runs import Trial
from skillratchet.gate.metrics import SCALE, column_values


def test_a_value_is_the_decimal_that_was_written():
    source = random.Random(0)
    values = [
        round(source.uniform(-1, 1) * 10 ** source.randrange(-13, 8), source.randrange(18))
        for _ in range(20_000)
    ]
    trials = [Trial(True, values={"score": value}) for value in values]
    assert column_values(trials, "score") == [round(Decimal(str(v)) * SCALE) for v in values]
