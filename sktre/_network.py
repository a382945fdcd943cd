"""One trunk on x and one head per factor, as functions of a dict of arrays.

Activations are `(stack, features, rows)`. The stack runs over the members of a small ensemble in the
trunk, and over (head, member) in the heads, so that training takes one matrix product per layer.
"""

import numpy as np

from sktre._backend import Tensor, added, affine, namespace, silu
from sktre.data.validation import Array

type Weights = dict[str, Tensor]

TRUNK_BLOCKS = 3
HEAD_LAYERS = 2


def initial_trunk(n_features: int, width: int, members: int, rng: np.random.Generator) -> Weights:
    weights = {
        "input": _random(rng, members, width, n_features, gain=0.3),
        "input_bias": _random(rng, members, width, 1, gain=0.3),
    }
    for block in range(TRUNK_BLOCKS):
        weights[f"trunk_{block}_in_square"] = _random(rng, members, width, width, gain=0.7)
        weights[f"trunk_{block}_bias"] = _random(rng, members, width, 1, gain=0.3)
        weights[f"trunk_{block}_out_square"] = _random(rng, members, width, width, gain=0.7)
    return weights


def initial_weights(
    n_features: int, visible: Array, output_bias: Array, width: int, members: int, rng: np.random.Generator
) -> Weights:
    """Random weights whose output is `output_bias`. Head i may see the context where `visible[i]`."""
    heads = len(visible) * members
    is_seen = visible.repeat(members, axis=0)[:, None]
    weights = initial_trunk(n_features, width, members, rng) | {
        "head_entry_square": _random(rng, heads, width, width, gain=0.7),
        "head_entry_bias": _random(rng, heads, width, 1, gain=0.3),
        "head_context": _random(rng, heads, width, visible.shape[1], gain=1) * is_seen,
        "head_output": np.zeros((heads, len(output_bias), width)),
        "head_output_bias": np.tile(output_bias[:, None], (heads, 1, 1)),
    }
    for layer in range(HEAD_LAYERS):
        weights[f"head_{layer}_square"] = _random(rng, heads, width, width, gain=0.7)
        weights[f"head_{layer}_bias"] = _random(rng, heads, width, 1, gain=0.3)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def _random(rng: np.random.Generator, *shape: int, gain: float) -> Array:
    return rng.normal(0, gain / np.sqrt(max(shape[-1], 1)), shape)


def trunk(weights: Weights, x: Tensor) -> Tensor:
    """The encoding of `x`, `(features, n)`: `(members, width, n)`."""
    h = affine(weights["input"], x, weights["input_bias"])
    for block in range(TRUNK_BLOCKS):
        inner = silu(affine(weights[f"trunk_{block}_in_square"], h, weights[f"trunk_{block}_bias"]))
        h = affine(weights[f"trunk_{block}_out_square"], inner, h)
        sum_of_squares = (h * h).sum(1, keepdims=True)
        h = h * (1 + sum_of_squares * (0.25 / h.shape[1])) ** -0.5  # bounded, however strange x is
    return h


def lone_output(weights: Weights, x: Tensor) -> Tensor:
    """Of a network with one head of one output that sees nothing but `x`, `(features, n)`: its members' mean."""
    return head(weights, head_entry(weights, trunk(weights, x)), x[:0])[:, 0].mean(0)


def head_entry(weights: Weights, encoding: Tensor) -> Tensor:
    """What x contributes to the heads' first layer, which is computed once however many θ follow."""
    n_heads = len(weights["head_entry_square"]) // len(encoding)
    copies = (
        namespace(encoding)
        .broadcast_to(encoding, (n_heads, *encoding.shape))
        .reshape(n_heads * len(encoding), *encoding.shape[1:])
    )
    return affine(weights["head_entry_square"], copies, weights["head_entry_bias"])


def head(weights: Weights, entry: Tensor, context: Tensor) -> Tensor:
    """The outputs for `context`, whose m columns per column of `entry` are adjacent: `(heads, outputs, n·m)`."""
    if context.shape[-1] == entry.shape[-1]:  # m = 1 takes a single product
        h = affine(weights["head_context"], context, entry)
    else:
        h = (weights["head_context"] @ context).reshape(*entry.shape, -1)
        h += entry[..., None]
        h = h.reshape(*entry.shape[:2], -1)
    h = silu(h)
    for layer in range(HEAD_LAYERS):
        h = added(silu(affine(weights[f"head_{layer}_square"], h, weights[f"head_{layer}_bias"])), h)
    return affine(weights["head_output"], h, weights["head_output_bias"])


def one_head(weights: Weights, index: int) -> Weights:
    members = len(weights["input"])
    own = slice(index * members, (index + 1) * members)
    return {name: array[own] for name, array in weights.items() if name.startswith("head")}
