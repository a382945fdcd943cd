"""The likelihood's loss: the negative log density of a row, one column at a time, with a group lasso.

    loss = −Σ_j log q(x_j | θ, x_<j) + c / √n · Σ_g rms(effect_g)

Each output has an effect g for each feature, and each is a function of θ. Noise alone would give every one an rms of
about 1 / √n, and their errors add up. The lasso (Yuan and Lin, 2006) holds those at zero, and hardly shrinks the rest.

    log_terms  (n, p)
    power      (effects,)  each effect's mean square, summed over the columns
    loss       (1, n)
"""

from torch import Tensor, nn

_LASSO = 2.0


class LikelihoodLoss(nn.Module):
    tolerance = 3e-3

    def __init__(self, n_rows: int) -> None:
        super().__init__()
        self.penalty = _LASSO / n_rows**0.5

    def forward(self, outputs: tuple[Tensor, Tensor]) -> Tensor:
        log_terms, power = outputs
        lasso = self.penalty * (power + 1e-8).sqrt().sum()
        return (lasso - log_terms.sum(1)).unsqueeze(0)
