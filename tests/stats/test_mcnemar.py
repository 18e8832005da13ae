import json

import pytest
from scipy.stats import binom, binomtest

from skillratchet.stats.mcnemar import mcnemar, tango_interval, two_sided
from tests.support import reference_data

TWO_SIDED = {
    "mcnemar_exact_conditional": "exact",
    "mcnemar_mid_p": "mid_p",
    "mcnemar_asymptotic": "asymptotic",
}


@pytest.mark.parametrize("method", [*TWO_SIDED, "tango_score"])
def test_published_values(method):
    published = json.loads(reference_data("reference-values/paired-binary.json").read_text())
    rows = [row for row in published["paired"] if row["method"] == method]
    assert rows
    for row in rows:
        wins, losses, pairs = row["table"]["n12"], row["table"]["n21"], sum(row["table"].values())
        if method == "tango_score":
            found = dict(zip(("lower", "upper"), tango_interval(wins, losses, pairs), strict=True))
        else:
            found = {"p": getattr(two_sided(wins, losses), TWO_SIDED[method])}
        for key, value in found.items():
            assert value == pytest.approx(row["value"][key], abs=row["abs_tolerance"][key])
            assert value == pytest.approx(row["recomputed"][key], rel=1e-7)


@pytest.mark.parametrize("wins", [50_000, 50_261, 51_000, 49_000, 100_000])
def test_a_hundred_thousand_discordant_pairs(wins):
    tail = mcnemar(wins, 100_000 - wins)
    exact = binom.sf(wins - 1, 100_000, 0.5)
    assert tail.p_value("exact") == pytest.approx(exact, rel=1e-9)
    assert tail.p_value("mid_p") == pytest.approx(
        exact - binom.pmf(wins, 100_000, 0.5) / 2, rel=1e-9
    )
    assert two_sided(wins, 100_000 - wins).exact == pytest.approx(binomtest(wins, 100_000).pvalue)
    low, high = tango_interval(wins, 100_000 - wins, 400_000)
    difference = (2 * wins - 100_000) / 400_000
    wald = 1.959964 * ((0.25 - difference**2) / 400_000) ** 0.5
    assert (low, high) == pytest.approx((difference - wald, difference + wald), abs=1e-5)


def test_small_tables_by_hand():
    assert mcnemar(5, 0).p_value("exact") == 1 / 32
    assert mcnemar(4, 0).p_value("mid_p") == 1 / 32
    assert mcnemar(0, 0).p_value("exact") == 1
    assert mcnemar(0, 0).p_value("mid_p") == 0.5
    assert mcnemar(3, 1).p_value("none") is None
    assert two_sided(0, 0).model_dump() == {"exact": 1, "mid_p": 1, "asymptotic": 1}
