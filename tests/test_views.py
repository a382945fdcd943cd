"""The views of x find the structure that mathematics says is there."""

import numpy as np
import pytest
from scipy import special

from sktre.features.projection import Projection
from sktre.features.repeats import RepeatPooling

RNG = np.random.default_rng(1)
Z = RNG.normal(size=(10_000, 2))
DESIGN = np.vstack([np.ones(12), np.linspace(-1, 1, 12)])


def explained(target, columns):
    columns = np.column_stack([columns, np.ones(len(columns))])
    return 1 - (target - columns @ np.linalg.lstsq(columns, target)[0]).var(axis=0) / target.var(axis=0)


@pytest.mark.parametrize(
    "draw", [RNG.normal, lambda mean: RNG.poisson(np.exp(mean / 2)), lambda mean: RNG.binomial(1, special.expit(mean))]
)
def test_a_projection_holds_the_sufficient_statistics_of_a_generalised_linear_model(draw):
    x = draw(Z @ DESIGN)
    assert (explained(x @ DESIGN.T, Projection.fit(x, Z)(x)[:, :-1]) > 0.99).all()


def test_a_projections_misfit_is_the_residual_sum_of_squares():
    x = RNG.normal(Z[:, :1] * DESIGN[1], np.exp(Z[:, 1:] / 2))
    residuals = x - np.outer(x @ DESIGN[1] / (DESIGN[1] @ DESIGN[1]), DESIGN[1])
    assert explained(np.log((residuals**2).sum(axis=1)), Projection.fit(x, Z)(x)[:, -1]) > 0.99


def test_repeats_are_found_and_paired_in_any_order_of_columns():
    first = RNG.normal(size=(len(Z), 4))
    second = 5 + np.tanh(Z[:, 1:]) * first + RNG.normal(size=first.shape)
    order = RNG.permutation(9)
    x = np.hstack([first + Z[:, :1], second, Z[:, 1:]])[:, order]
    pooling = RepeatPooling.find(x, Z, np.ones(9, bool))
    assert sorted(np.sort(order[pooling.layout]).tolist()) == [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert order[pooling.others] == [8]


def test_a_curve_is_not_taken_for_repeats():
    assert RepeatPooling.find(RNG.normal(Z @ DESIGN), Z, np.ones(12, bool)) is None
