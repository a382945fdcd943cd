"""The ratio estimator judged as the classifier that it is: true pairs against θ from the prior, at even odds."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logsumexp

from sktre._random import Seed, stream
from sktre.data.validation import Array, check_count
from sktre.diagnostics.subject import Subject
from sktre.posterior.telescope import TelescopePosterior

_NEGATIVES = 16
_N_BINS = 10


class Contest(NamedTuple):
    """Logits of both classes, each with weights that sum to one."""

    positive: Array
    negative: Array
    weight: Array

    def reliability(self, n_bins: int = _N_BINS) -> pd.DataFrame:
        probability = expit(np.r_[self.positive, self.negative])
        weight = np.r_[np.full(len(self.positive), 1 / len(self.positive)), self.weight] / 2
        bins = np.minimum(probability * n_bins, n_bins - 1).astype(int)
        is_true = np.arange(len(bins)) < len(self.positive)
        share, predicted, observed = (np.bincount(bins, weight * v, n_bins) for v in (1, probability, is_true))
        seen = share > 0
        return pd.DataFrame(
            {"predicted": predicted[seen] / share[seen], "observed": observed[seen] / share[seen], "share": share[seen]}
        )

    def metrics(self) -> dict[str, float]:
        curve = self.reliability()
        return {
            "cross_entropy": -(log_expit(self.positive).mean() + self.weight @ log_expit(-self.negative)) / 2,
            "accuracy": (np.heaviside(self.positive, 0.5).mean() + self.weight @ np.heaviside(-self.negative, 0.5)) / 2,
            "balance": expit(self.positive).mean() + self.weight @ expit(self.negative),
            "ece": curve["share"] @ (curve["predicted"] - curve["observed"]).abs(),
        }


def classifier_metrics(estimator: Any, theta: Any, x: Any = None, *, random_state: Seed = 0) -> pd.DataFrame:
    """A table with a row per factor and a last row, "total".

    The columns are `cross_entropy` (0.693 is guessing), `accuracy`, `S` (the information gained in nats, from
    `log_prob`; 0 means that the posterior repeats the prior), `balance` (twice the mean predicted probability
    over both classes; 1 is right) and `ece` (the expected calibration error over ten bins).
    """
    return metrics_of(Subject.of(estimator, theta, x), stream(random_state, "diagnostics"))


def reliability(
    estimator: Any, theta: Any, x: Any = None, *, n_bins: int = _N_BINS, random_state: Seed = 0
) -> dict[str, pd.DataFrame]:
    """By factor and in total: each bin's mean `predicted` probability, `observed` share of true pairs, and `share`."""
    subject, n_bins = Subject.of(estimator, theta, x), check_count(n_bins, "n_bins")
    return {
        name: contest.reliability(n_bins) for name, contest in _contests(subject, stream(random_state, "diagnostics"))
    }


def metrics_of(subject: Subject, rng: np.random.Generator) -> pd.DataFrame:
    names, contests = zip(*_contests(subject, rng), strict=True)
    table = pd.DataFrame([contest.metrics() for contest in contests], index=pd.Index(names, name="factor"))
    gains = information(subject).mean(axis=0)
    table.insert(2, "S", [*gains, gains.sum()])
    return table


def information(subject: Subject) -> Array:
    """log posterior / prior at the true θ, by simulation and factor."""
    return subject.posterior.information(subject.theta[:, None], subject.x)[:, 0]


def total_contest(subject: Subject, rng: np.random.Generator) -> Contest:
    n, pool = len(subject.theta), subject.prior_draws
    # Failed runs stay in the pool, since the survivors alone do not follow the prior.
    others = pool[(subject.kept[:, None] + rng.integers(1, len(pool), (n, _NEGATIVES))) % len(pool)]
    logits = subject.posterior.log_ratios(
        np.concatenate([subject.theta[:, None], others], axis=1), subject.x, False
    ).sum(axis=-1)
    return Contest(logits[:, 0], logits[:, 1:].ravel(), np.full(n * _NEGATIVES, 1 / (n * _NEGATIVES)))


def _contests(subject: Subject, rng: np.random.Generator) -> list[tuple[str, Contest]]:
    names, total = subject.factor_names, total_contest(subject, rng)
    factors = [total] if len(names) == 1 else [_factor_contest(subject, b, rng) for b in range(len(names))]
    return [*zip(names, factors, strict=True), ("total", total)]


def _factor_contest(subject: Subject, b: int, rng: np.random.Generator) -> Contest:
    posterior = subject.posterior
    assert isinstance(posterior, TelescopePosterior)
    transform = posterior.transform
    parts = []
    for rows, encoding in posterior.encoded(subject.x, 256):
        z = transform.to_standard(subject.theta[rows, None])[0]
        pairs, points = posterior.telescope.contrast(transform.blocks[b], encoding, z, 2 * _NEGATIVES, rng)
        # Under a dependent prior, both the logit and the negatives are relative to its conditional.
        prior = posterior.prior_conditionals(np.concatenate([z, points], axis=1), np.float32)[..., b]
        parts.append((pairs.positive - prior[:, 0], pairs.negative - prior[:, 1:], pairs.log_weight + prior[:, 1:]))
    positive, negative, log_weight = (np.concatenate(part).ravel() for part in zip(*parts, strict=True))
    return Contest(positive, negative, np.exp(log_weight - logsumexp(log_weight)))
