"""The few operations that NumPy and torch spell differently.

The network and the mixture are written once against these. torch runs them for training and on a GPU;
on a CPU a fitted model runs in NumPy, which has less overhead per call and needs no import of torch.
"""

import re
import sys
from typing import Any

import numpy as np
import scipy.special

Tensor = Any  # a NumPy array or a torch tensor


def namespace(a: Tensor) -> Any:
    return np if isinstance(a, np.ndarray) else sys.modules["torch"]


def special(a: Tensor) -> Any:
    return scipy.special if isinstance(a, np.ndarray) else sys.modules["torch"].special


def like(a: Any, model: Tensor, dtype: Any = None) -> Tensor:
    """`a` where `model` lives, in NumPy or on a device, with the NumPy `dtype` or else that of `model`."""
    if isinstance(model, np.ndarray):
        return np.asarray(a.cpu() if hasattr(a, "cpu") else a, dtype or model.dtype, order="C")
    torch = sys.modules["torch"]
    a = a if torch.is_tensor(a) else torch.from_numpy(np.require(a, requirements="W")).to(model.device)
    return a.to(getattr(torch, np.dtype(dtype).name) if dtype else model.dtype)


def is_usable_gpu(device: Any) -> bool:
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        return False
    import torch

    return (torch.device(device).index or 0) < torch.cuda.device_count()


def affine(weight: Tensor, h: Tensor, bias: Tensor) -> Tensor:
    """`weight @ h + bias` for a stack of matrices. `h` is a stack too, or one matrix for all."""
    if not isinstance(h, np.ndarray):
        return bias.baddbmm(weight, h if h.ndim == 3 else h.expand(len(weight), -1, -1))
    result = weight @ h
    result += bias
    return result


def silu(h: Tensor) -> Tensor:
    """h · sigmoid(h). A NumPy argument is overwritten."""
    if not isinstance(h, np.ndarray):
        return sys.modules["torch"].nn.functional.silu(h)
    h *= 0.5
    gate = np.tanh(h)
    gate += 1
    h *= gate
    return h


def softplus(a: Tensor) -> Tensor:
    """log(1 + exp(a)). NumPy's `logaddexp` is many times slower."""
    if not isinstance(a, np.ndarray):
        return sys.modules["torch"].nn.functional.softplus(a)
    return a.clip(min=0) + np.log(1 + np.exp(-np.abs(a).clip(max=40)))


def logsumexp(a: Tensor) -> Tensor:
    """Over the first axis. A NumPy argument is overwritten; SciPy's version is ten times slower."""
    if not isinstance(a, np.ndarray):
        return a.logsumexp(0)
    top = np.maximum(a.max(axis=0), np.finfo(a.dtype).min)
    a -= top
    np.clip(a, -80, 0, out=a)  # subnormal results are very slow, and so is np.maximum with a number
    return np.log(np.exp(a, out=a).sum(axis=0)) + top
