"""A prior over all parameters at once, behind one interface: SciPy's, torch's, or the user's own."""

import inspect
import sys
from annotationlib import Format
from functools import cached_property
from typing import Any

import numpy as np

from sktre._random import isolated_global_generators
from sktre.data.validation import Array, as_numbers
lazy from sktre.parameters.tensors import log_prob_on_tensors


class Joint:
    """An object with `rvs` and `logpdf`, or with `sample` and `log_prob` on arrays or on tensors."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """`(n, d)`."""
        theta = as_numbers(self._draw(n, rng), "The prior's sample")
        if theta.ndim > 2 or (n > 1 and theta.shape[:1] != (n,)):
            raise ValueError(f"The prior's sample({n}) must have shape ({n}, d); got {theta.shape}.")
        return theta.reshape(n, -1)

    def log_prob(self, theta: Array) -> Array:
        """`(n,)` for θ `(n, d)`: −inf outside the support."""
        if hasattr(self.distribution, "rvs"):
            log_prob = self.distribution.logpdf(theta)
        elif self._takes_tensors:
            log_prob = log_prob_on_tensors(self.distribution, theta, self._example)
        else:
            log_prob = self.distribution.log_prob(theta)
        result = as_numbers(log_prob, "The prior's log_prob").ravel()
        if len(result) != len(theta):
            raise ValueError(f"The prior's log_prob must give one value per row; got {len(result)} for {len(theta)}.")
        return np.where(np.isnan(result), -np.inf, result)

    def _draw(self, n: int, rng: np.random.Generator) -> Any:
        """Draws in the distribution's own container."""
        if hasattr(self.distribution, "rvs"):
            return self.distribution.rvs(size=n, random_state=rng)
        sample = self.distribution.sample
        accepted = list(inspect.signature(sample, annotation_format=Format.STRING).parameters)
        size = (n,) if self._takes_shape(accepted) else n
        seed = int(rng.integers(2**32))
        for keyword, value in (("rng", rng), ("seed", seed), ("random_state", seed)):
            if keyword in accepted:
                return sample(size, **{keyword: value})
        with isolated_global_generators(seed):
            return sample(size)

    def _takes_shape(self, accepted: list[str]) -> bool:
        """torch's `sample` takes a shape, unless a subclass names its argument as a count: n, n_samples, num."""
        if is_torch_distribution(self.distribution):
            return not accepted[0].startswith("n")
        return "sample_shape" in accepted

    @cached_property
    def _example(self) -> Any:
        return self._draw(2, np.random.default_rng(0))

    @cached_property
    def _takes_tensors(self) -> bool:
        """`log_prob` is given the kind of container that `sample` returns or, if it fails on that, the other."""
        torch = sys.modules.get("torch")
        if torch is None:
            return False
        if is_torch_distribution(self.distribution):
            return True
        draws_tensors = torch.is_tensor(self._example)
        draws = self._example if draws_tensors else self.sample(2, np.random.default_rng(0))
        try:
            self.distribution.log_prob(draws.reshape(2, -1))
        except TypeError, AttributeError, ValueError:
            return not draws_tensors
        return draws_tensors


def is_torch_distribution(candidate: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever made one has imported torch, which is slow to import
    return torch is not None and isinstance(candidate, torch.distributions.Distribution)
