"""Muon for the square layers and Adam for the rest, with a running average of the weights.

Muon (Jordan et al., 2024) replaces a layer's momentum by the nearest orthogonal matrix. All parameters
live in one flat buffer, so a step is a handful of torch calls however many layers there are.
"""

import torch

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_MAX_GRADIENT_NORM = 2.0
_WARMUP_STEPS = 20
_MUON_RATE = 2.0
_AVERAGING = 0.02


class AveragedMuon:
    """`squares` get Muon steps of twice the rate `lr`, and `others` Adam steps. `pace` scales both."""

    def __init__(self, squares: list[torch.Tensor], others: list[torch.Tensor], lr: float, weight_decay: float) -> None:
        self.parameters, self.lr = [*squares, *others], lr
        self.flat = torch.cat([parameter.detach().reshape(-1) for parameter in self.parameters])
        pieces = self.flat.split([parameter.numel() for parameter in self.parameters])
        for parameter, piece in zip(self.parameters, pieces, strict=True):
            parameter.data = piece.view(parameter.shape)
        self.width, self.n_square = squares[0].shape[-1], sum(square.numel() for square in squares)
        is_matrix = [torch.full_like(p, p.ndim > 1 and p.shape[-1] > 1).reshape(-1) for p in self.parameters]
        self.decay = weight_decay * torch.cat(is_matrix)
        self.average = self.flat.clone()
        self.momentum, self.power = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.n_steps, self.pace = 0, 1.0

    def descend(self, loss: torch.Tensor) -> None:
        """Take one step down the gradient of `loss`."""
        self.n_steps += 1
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        gradient *= (_MAX_GRADIENT_NORM / gradient.norm()).clamp(max=1)
        gradient.nan_to_num_(0, 0, 0)  # one overflowing batch is not divergence
        self.momentum.lerp_(gradient, 0.1)
        self.power.lerp_(gradient * gradient, 0.01)
        update = self.momentum / (self.power.sqrt() + 1e-8)
        update *= (1 - 0.99**self.n_steps) ** 0.5 / (1 - 0.9**self.n_steps)
        lookahead = gradient[: self.n_square].lerp(self.momentum[: self.n_square], 0.9)
        update[: self.n_square] = _MUON_RATE * _orthogonalise(lookahead.view(-1, self.width, self.width)).view(-1)

        pace = self.pace * min(1, self.n_steps / _WARMUP_STEPS)
        self.flat.addcmul_(self.flat, self.decay, value=-pace).sub_(update, alpha=pace * self.lr)
        self.average.lerp_(self.flat, max(_AVERAGING, 4 / (self.n_steps + 4)))


def _orthogonalise(matrices: torch.Tensor) -> torch.Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
