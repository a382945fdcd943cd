"""The views of x find the structure that mathematics says is there."""

import numpy as np

from sktre.features.repeats import RepeatPooling

RNG = np.random.default_rng(1)
Z = RNG.normal(size=(10_000, 2))
DESIGN = np.vstack([np.ones(12), np.linspace(-1, 1, 12)])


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
