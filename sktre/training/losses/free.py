"""The free head's loss: binary cross-entropy between the true θ and negatives, one block at a time.

    loss = Σ_b [ softplus(−l_b0) + w Σ_(k>0) softplus(l_bk) ],    l_bk = output_bk + offset_bk

Candidate k = 0 is the true θ, and the other m − 1 are negatives. The offset holds the least-squares start's log
ratio, and corrects for where the negatives came from: see `sktre.training.negatives`. The weight w makes any number
of negatives count as `N_NEGATIVES`.

    outputs  (blocks, members, 1, n·m)
    offset   (n, blocks, m)
    loss     (members, n)
"""

from torch import Tensor, nn
from torch.nn.functional import softplus

from sktre.training.negatives import N_NEGATIVES


class FreeLoss(nn.Module):
    tolerance = 1e-3

    def forward(self, outputs: Tensor, offset: Tensor) -> Tensor:
        n, n_blocks, m = offset.shape
        logits = outputs.view(n_blocks, -1, n, m) + offset.transpose(0, 1).unsqueeze(1)
        true, negatives = logits.split([1, m - 1], dim=-1)
        weight = N_NEGATIVES / (m - 1)
        return softplus(-true).sum((0, 3)) + weight * softplus(negatives).sum((0, 3))
