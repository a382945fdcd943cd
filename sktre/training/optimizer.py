"""Muon for the square layers and Adam for the rest, with a running average of the weights.

Muon (Jordan et al., 2024) replaces a layer's momentum by the nearest orthogonal matrix. All parameters
live in one flat buffer, so a step is a handful of torch calls however many layers there are.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_MAX_GRADIENT_NORM = 2.0
_WARMUP_STEPS = 20
_MUON_RATE = 2.0  # over Adam's
_AVERAGING = 0.02


class AveragedMuon(torch.optim.Optimizer):
    """A group with `muon=True` holds stacks of square matrices of one size, and the others get Adam's steps.

    A group's rate is `lr` times `lr_factor`, so that a schedule of `lr` and one of `lr_factor` can work together.
    Weight decay is decoupled, as in AdamW, and spares biases. Parameters that are frozen at first are left out.
    """

    def __init__(self, params: Any, lr: float, weight_decay: float = 0.0) -> None:
        defaults = {"lr": lr, "lr_factor": 1.0, "betas": (0.9, 0.99), "weight_decay": weight_decay, "muon": False}
        super().__init__(params, defaults)
        self._shared.update(
            n_steps=0,
            momentum=torch.zeros_like(self._weights),
            second_moment=torch.zeros_like(self._weights),
            average=self._weights.clone(),
        )

    # torch's versions of the next two import its compiler, which takes longer than a small fit.
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if trainable := [parameter for parameter in param_group["params"] if parameter.requires_grad]:
            self.param_groups.append({**self.defaults, **param_group, "params": trainable})

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def use_average(self) -> None:
        """Put the running average in the parameters, to be judged or saved."""
        if "iterate" not in self._shared:
            self._shared["iterate"] = self._weights.clone()
            self._weights.copy_(self._shared["average"])

    def use_iterate(self) -> None:
        """Put back the weights that the steps move."""
        if "iterate" in self._shared:
            self._weights.copy_(self._shared.pop("iterate"))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        state = self._shared
        state["n_steps"] += 1
        gradient = self._clipped_gradient()
        is_moved = self._has_gradient()
        warmup = min(1, state["n_steps"] / _WARMUP_STEPS)
        for group, part in zip(self.param_groups, self._parts, strict=True):
            weights = self._weights[part]
            update = self._direction(group, part, gradient[part])
            update.addcmul_(weights, self._is_matrix[part], value=group["weight_decay"])
            if is_moved is not None:
                update *= is_moved[part]
            weights.sub_(update, alpha=group["lr"] * group["lr_factor"] * warmup)
        state["average"].lerp_(self._weights, max(_AVERAGING, 4 / (state["n_steps"] + 4)))
        return loss

    def _clipped_gradient(self) -> Tensor:
        parts = [torch.zeros_like(p) if (gradient := p.grad) is None else gradient for p in self._parameters]
        gradient = torch.cat([part.ravel() for part in parts])
        gradient /= gradient.norm().div_(_MAX_GRADIENT_NORM).clamp_(min=1)
        return gradient.nan_to_num_(0, 0, 0)  # one overflowing batch is not divergence

    def _has_gradient(self) -> Tensor | None:
        """Which weights have one, or None if all do."""
        if all(p.grad is not None for p in self._parameters):
            return None
        return self._mask(lambda p: p.grad is not None)

    def _direction(self, group: dict[str, Any], part: slice, gradient: Tensor) -> Tensor:
        state = self._shared
        first_beta, second_beta = group["betas"]
        momentum = state["momentum"][part].lerp_(gradient, 1 - first_beta)
        if group["muon"]:
            width = group["params"][0].shape[-1]
            nesterov = gradient.lerp(momentum, first_beta)
            return _orthogonalise(nesterov.view(-1, width, width)).view(-1).mul_(_MUON_RATE)
        second_moment = state["second_moment"][part].lerp_(gradient.square(), 1 - second_beta)
        bias_correction = (1 - second_beta ** state["n_steps"]) ** 0.5 / (1 - first_beta ** state["n_steps"])
        return momentum.div(second_moment.sqrt().add_(1e-8)).mul_(bias_correction)

    @property
    def _shared(self) -> dict[str, Any]:
        """The state of all the parameters. It is kept under the first, where `state_dict` finds it."""
        return self.state[self._parameters[0]]

    @cached_property
    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    @cached_property
    def _weights(self) -> Tensor:
        """The flat buffer, of which the parameters become views."""
        flat = torch.cat([parameter.detach().ravel() for parameter in self._parameters])
        pieces = flat.split([parameter.numel() for parameter in self._parameters])
        for parameter, piece in zip(self._parameters, pieces, strict=True):
            parameter.data = piece.view(parameter.shape)
        return flat

    @cached_property
    def _parts(self) -> list[slice]:
        """Where each group lies in the buffer."""
        sizes = [sum(parameter.numel() for parameter in group["params"]) for group in self.param_groups]
        return [slice(first, last) for first, last in pairwise(accumulate(sizes, initial=0))]

    @cached_property
    def _is_matrix(self) -> Tensor:
        return self._mask(lambda p: p.ndim > 1 and p.shape[-1] > 1)

    def _mask(self, test: Callable[[Tensor], bool]) -> Tensor:
        return torch.cat([p.new_full((p.numel(),), test(p)) for p in self._parameters])


def _orthogonalise(matrices: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = matrices.bmm(matrices.mT)
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
