"""Binary cross-entropy between two fixed samples, whose optimum is the log ratio of their densities.

    loss = softplus(−sign · (output + log(s / (1 − s)))) / (2 min(s, 1 − s))

s is the first sample's share of the rows. The divisor keeps the loss of order one however small a sample is.

    outputs  (1, members, 1, n)
    sign     (n,)                 1 in the first sample, and −1 in the second
    loss     (members, n)
"""

from math import log

from torch import Tensor, nn
from torch.nn.functional import softplus


class TwoSampleLoss(nn.Module):
    tolerance = 2e-4

    def __init__(self, share: float) -> None:
        super().__init__()
        self.log_odds = log(share / (1 - share))
        self.divisor = 2 * min(share, 1 - share)

    def forward(self, outputs: Tensor, sign: Tensor) -> Tensor:
        logits = outputs.flatten(0, 2) + self.log_odds
        return softplus(-sign * logits) / self.divisor
