"""The ratio estimator judged as the classifier that it is: true pairs against θ from the prior, at even odds.

With d = σ(log r(θ, x)), and the expectations over p(θ, x) and p(θ) p(x):

    cross_entropy = −(E₁[log d] + E₀[log(1 − d)]) / 2        balance = E₁[d] + E₀[d]
    S = E₁[log q(θ | x) − log p(θ)]
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

from sktre._random import Seed, stream
from sktre.data.validation import Array, check_count
from sktre.diagnostics.factors import factor_logits
from sktre.diagnostics.held_out import HeldOut, held_out_for

_NEGATIVES = 16
_N_BINS = 10


class Logits(NamedTuple):
    """The logits of both classes. The negatives have a `weight` each, and those sum to one."""

    positive: Array
    negative: Array
    weight: Array

    def reliability(self, n_bins: int = _N_BINS) -> pd.DataFrame:
        n_positive = len(self.positive)
        probability = expit(np.r_[self.positive, self.negative])
        weight = np.r_[np.full(n_positive, 1 / n_positive), self.weight] / 2
        is_positive = np.arange(len(weight)) < n_positive
        bins = np.minimum(probability * n_bins, n_bins - 1).astype(int)
        share = np.bincount(bins, weight, n_bins)
        predicted = np.bincount(bins, weight * probability, n_bins)
        observed = np.bincount(bins, weight * is_positive, n_bins)
        seen = share > 0
        return pd.DataFrame(
            {"predicted": predicted[seen] / share[seen], "observed": observed[seen] / share[seen], "share": share[seen]}
        )

    def metrics(self) -> dict[str, float]:
        log_likelihood = log_expit(self.positive).mean() + self.weight @ log_expit(-self.negative)
        sensitivity = np.heaviside(self.positive, 0.5).mean()
        specificity = self.weight @ np.heaviside(-self.negative, 0.5)
        curve = self.reliability()
        return {
            "cross_entropy": float(-log_likelihood / 2),
            "accuracy": (sensitivity + specificity) / 2,
            "balance": expit(self.positive).mean() + self.weight @ expit(self.negative),
            "ece": curve["share"] @ (curve["predicted"] - curve["observed"]).abs(),
        }


def classifier_metrics(estimator: Any, theta: Any, x: Any = None, *, random_state: Seed = 0) -> pd.DataFrame:
    """A table with a row per factor and a last row, "total".

    The columns are `cross_entropy` (0.693 is guessing), `accuracy`, `S` (the information gained in nats, from
    `log_prob`; 0 means that the posterior repeats the prior), `balance` (twice the mean predicted probability
    over both classes; 1 is right) and `ece` (the expected calibration error over ten bins).
    """
    return metrics_table(held_out_for(estimator, theta, x), stream(random_state, "diagnostics"))


def reliability(
    estimator: Any, theta: Any, x: Any = None, *, n_bins: int = _N_BINS, random_state: Seed = 0
) -> dict[str, pd.DataFrame]:
    """By factor and in total: each bin's mean `predicted` probability, `observed` share of true pairs, and `share`."""
    held_out = held_out_for(estimator, theta, x)
    n_bins = check_count(n_bins, "n_bins")
    named = _named_logits(held_out, stream(random_state, "diagnostics"))
    return {name: logits.reliability(n_bins) for name, logits in named}


def metrics_table(held_out: HeldOut, rng: np.random.Generator) -> pd.DataFrame:
    named = _named_logits(held_out, rng)
    index = pd.Index([name for name, _ in named], name="factor")
    table = pd.DataFrame([logits.metrics() for _, logits in named], index=index)
    gains = held_out.posterior.information(held_out.theta[:, None], held_out.x)[:, 0].mean(axis=0)
    table.insert(2, "S", [*gains, gains.sum()])
    return table


def total_logits(held_out: HeldOut, rng: np.random.Generator) -> Logits:
    """The whole log ratio at each row's own θ, and at those of other rows."""
    # Failed runs stay in the pool, since the survivors alone do not follow the prior.
    pool = held_out.prior_draws
    offsets = rng.integers(1, len(pool), (len(held_out.theta), _NEGATIVES))
    others = pool[(held_out.kept[:, None] + offsets) % len(pool)]
    points = np.concatenate([held_out.theta[:, None], others], axis=1)
    logits = held_out.posterior.log_ratios(points, held_out.x, False).sum(axis=-1)
    negative = logits[:, 1:].ravel()
    return Logits(logits[:, 0], negative, np.full(len(negative), 1 / len(negative)))


def _named_logits(held_out: HeldOut, rng: np.random.Generator) -> list[tuple[str, Logits]]:
    names = held_out.factor_names
    total = total_logits(held_out, rng)
    if len(names) == 1:
        factors = [total]
    else:
        factors = [Logits(*factor_logits(held_out, b, 2 * _NEGATIVES, rng)) for b in range(len(names))]
    return [*zip(names, factors, strict=True), ("total", total)]
