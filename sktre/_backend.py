"""The few operations that NumPy and torch spell differently.

The network and the mixture are written once against these. torch runs them for training and on a GPU;
on a CPU a fitted model runs in NumPy, which has less overhead per call and needs no import of torch.
"""

import re
from functools import cache
from typing import Any

import numpy as np
import scipy.special
lazy import torch

type Tensor = Any  # a NumPy array or a torch tensor

_NORMAL_REACH = 5.5  # sds, beyond which a tail is lost in float32

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it returns them to the system,
# and a third of the time of a draw goes on getting their pages back.
np.empty(30 * 2**20, np.uint8)


def namespace(a: Tensor) -> Any:
    return np if isinstance(a, np.ndarray) else torch


def special(a: Tensor) -> Any:
    return scipy.special if isinstance(a, np.ndarray) else torch.special


def like(a: Any, model: Tensor, dtype: Any = None) -> Tensor:
    """`a` where `model` lives, in NumPy or on a device, with the NumPy `dtype` or else that of `model`."""
    if isinstance(model, np.ndarray):
        return np.asarray(a.cpu() if hasattr(a, "cpu") else a, dtype or model.dtype, order="C")
    a = a if torch.is_tensor(a) else torch.from_numpy(np.require(a, requirements="W")).to(model.device)
    return a.to(getattr(torch, np.dtype(dtype).name) if dtype else model.dtype)


def is_usable_gpu(device: Any) -> bool:
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        return False
    return (torch.device(device).index or 0) < torch.cuda.device_count()


def affine(weight: Tensor, h: Tensor, bias: Tensor) -> Tensor:
    """`weight @ h + bias` for a stack of matrices. `h` is a stack too, or one matrix for all."""
    if not isinstance(h, np.ndarray):
        return bias.baddbmm(weight, h if h.ndim == 3 else h.expand(len(weight), -1, -1))
    result = weight @ h
    result += bias
    return result


def added(a: Tensor, b: Tensor) -> Tensor:
    """a + b. A NumPy `a` is overwritten."""
    return np.add(a, b, out=a) if isinstance(a, np.ndarray) else a + b


def silu(h: Tensor) -> Tensor:
    """h · sigmoid(h). A NumPy argument is overwritten."""
    if not isinstance(h, np.ndarray):
        return torch.nn.functional.silu(h)
    divisor = np.negative(h)
    with np.errstate(over="ignore", under="ignore"):  # tanh has no such limits, but takes twice as long
        np.exp(divisor, out=divisor)
    divisor += 1
    h /= divisor
    return h


def softplus(a: Tensor) -> Tensor:
    """log(1 + exp(a)). NumPy's `logaddexp` is many times slower."""
    if not isinstance(a, np.ndarray):
        return torch.nn.functional.softplus(a)
    return a.clip(min=0) + np.log(1 + np.exp(-np.abs(a).clip(max=40)))


def ndtr(a: Tensor) -> Tensor:
    """The normal CDF. In float32 NumPy it is within 5e-6, and several times as fast as SciPy's."""
    if not isinstance(a, np.ndarray):
        return torch.special.erfc((-(0.5**0.5) * a).clip(-6, 6)) / 2
    if a.dtype != np.float32:
        return scipy.special.ndtr(a)
    a = a.clip(-_NORMAL_REACH, _NORMAL_REACH)
    square = a * a
    highest, *others = _log_odds_coefficients()
    log_odds = np.full_like(a, highest)
    for coefficient in others:
        log_odds *= square
        log_odds += coefficient
    log_odds *= a
    odds = np.exp(log_odds, out=log_odds)
    return odds / (1 + odds)


@cache
def _log_odds_coefficients() -> list[float]:
    """Of the polynomial P, highest power first, with logit Φ(a) ≈ a P(a²)."""
    a = _NORMAL_REACH * np.sin(np.linspace(0.01, np.pi / 2, 200))
    log_odds = scipy.special.log_ndtr(a) - scipy.special.log_ndtr(-a)
    return np.polyfit(a * a, log_odds / a, 7, w=a * np.minimum(np.exp(7 - a * a / 2), 1) ** 0.5).tolist()


def logsumexp(a: Tensor) -> Tensor:
    """Over the first axis. A NumPy argument is overwritten; SciPy's version is ten times slower."""
    if not isinstance(a, np.ndarray):
        return a.logsumexp(0)
    top = np.maximum(a.max(axis=0), np.finfo(a.dtype).min)
    a -= top
    np.clip(a, -80, 0, out=a)  # subnormal results are very slow, and so is np.maximum with a number
    return np.log(np.exp(a, out=a).sum(axis=0)) + top
