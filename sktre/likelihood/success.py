"""The chance that a run does not fail. Data that exist speak against the parameters at which runs fail."""

import numpy as np

import sktre._network as network
from sktre._saving import learned
from sktre.data.validation import Array


@learned("success")
class Success:
    """From the ratio of the densities of the inputs in the two kinds of run, which a network with `weights` gives.

    It reads the first `n_inputs`: θ, and the conditions too if failed runs show them. Without weights it is
    constant.
    """

    weights: network.Weights
    log_odds: float
    n_inputs: int

    def logit(self, inputs: Array) -> Array:
        if not self.weights:
            return np.full(inputs.shape[:-1], self.log_odds)
        points = inputs.reshape(-1, inputs.shape[-1])[:, : self.n_inputs].astype(np.float32)
        return (network.lone_output(self.weights, points.T) + self.log_odds).reshape(inputs.shape[:-1])
