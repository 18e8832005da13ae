"""The joint fit, on differences whose true effects are known."""

import numpy as np
import pytest

from skillratchet.stats.regression import Prior, joint_fit, upside_of

SIZES = np.array([0.01, 0.03, 0.06, 0.12, 0.25, 0.5])
PRIOR = Prior(
    np.concatenate([-SIZES, [0], SIZES]), np.array([0.05] * 6 + [0.4] + [0.05] * 6), 0.25, 0
)
NONE = np.zeros(0), np.zeros(0)


def fitted(effects, rows, seed, noise=0.5):
    source = np.random.default_rng(seed)
    signs = source.choice([-1.0, 1.0], (rows, len(effects)))
    differences = signs @ effects + source.normal(0, noise, rows)
    return joint_fit(signs, differences, np.mean(differences**2), PRIOR, earlier=NONE, strength=10)


def test_with_plenty_of_rows_it_gives_the_effects_back():
    effects = np.array([0.2, -0.1, 0, 0.045, 0])
    found = fitted(effects, 20_000, 0)
    assert found.posterior.mean == pytest.approx(effects, abs=0.01)
    assert found.variances**0.5 == pytest.approx(0.5 / 20_000**0.5, rel=0.05)
    assert (found.posterior.positive > 0.99).tolist() == [True, False, False, True, False]


def test_the_winners_estimates_are_not_flattered_as_the_raw_ones_are():
    effects, raw, shrunk = np.array([0.06] * 6 + [0] * 24 + [-0.06] * 10), [], []
    for seed in range(40):
        found = fitted(effects, 200, seed)
        winners = np.argsort(-found.estimates)[:6]
        raw.append((found.estimates - effects)[winners].sum())
        shrunk.append((found.posterior.mean - effects)[winners].sum())
    assert np.mean(raw) > 0.2
    assert abs(np.mean(shrunk)) < 0.06


def test_more_edits_than_rows_settle_nothing_and_break_nothing():
    found = fitted(np.zeros(40), 8, 1)
    assert found.posterior.positive.max() < 0.8
    assert np.isfinite(found.variances).all()


def test_the_prior_learns_that_nothing_helps():
    assert fitted(np.zeros(60), 2000, 2).prior.upside < PRIOR.upside / 4


def test_the_upside_of_a_normal():
    assert [upside_of(0, 1), upside_of(5, 1), upside_of(-1, 0)] == pytest.approx(
        [0.39894, 5, 0], abs=1e-5
    )
