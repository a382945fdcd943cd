"""The check that a warm start is sound.

It keeps the axes of θ, the view of x, the network's layout and the held-out rows, so what shaped them must hold.
"""

from typing import Any

import numpy as np
lazy from torch.nn.parameter import is_lazy

from sktre.data.rows import pick_rows
from sktre.data.simulations import Simulations
from sktre.estimators.nesting import priors_of
from sktre.factors.base import Factors
from sktre.factors.neural import NetworkFactors
from sktre.features.scaling import ColumnScaler
from sktre.parameters.selection import is_same_law
from sktre.parameters.transform import resolve_blocks
from sktre.training.heads import NetworkHead
from sktre.training.settings import Settings


def check_same_network(estimator: Any, factors: Factors, settings: Settings, blocks: Any) -> None:
    if not isinstance(settings.head, NetworkHead) or not isinstance(factors, NetworkFactors):
        raise ValueError("warm_start continues sktre's own network, not a classifier. Set warm_start=False.")
    outputs = len(settings.head.initial_output(settings.n_components))
    refuse_unless("head or n_components", factors.weights["head_output"].shape[1] == outputs)
    refuse_unless("width", settings.width in (None, factors.weights["input"].shape[1]))
    trained = estimator.embedding_ and estimator.embedding_.module
    refuse_unless("embedding", _is_same_module(estimator.embedding, trained))
    names = estimator.model_.parameter_names
    refuse_unless("blocks", [[names[j] for j in group] for group in resolve_blocks(blocks, names)] == estimator.blocks_)


def check_continuable(estimator: Any, simulations: Simulations, inferred: list[int]) -> None:
    model = estimator.model_
    model.observer.schema.conform(pick_rows(simulations.x, slice(1)), "x", any_length=estimator.embedding is not None)
    refuse_unless("parameters", tuple(inferred) == model.inferred)
    refuse_unless("the prior", _is_same_prior(estimator, simulations))
    if simulations.has_moved(estimator.landmarks_):
        raise ValueError(
            "warm_start holds rows out by their position, but earlier simulations are now at other positions. "
            "Pass the earlier rows first, in their order, and the new ones after them. Or set warm_start=False."
        )


def refuse_unless(setting: str, is_unchanged: bool) -> None:
    if not is_unchanged:
        raise ValueError(f"warm_start cannot continue, since {setting} changed. Set warm_start=False.")


def check_no_new_columns(earlier: ColumnScaler, now: ColumnScaler) -> None:
    if (woken := np.flatnonzero((earlier.gain == 0) & (now.gain > 0))).size:
        raise ValueError(
            f"Column {woken[0]} of x varies now, but was constant in the last fit, so the network does not read it. "
            "Set warm_start=False."
        )


def _is_same_prior(estimator: Any, simulations: Simulations) -> bool:
    model = estimator.model_
    prior, proposal = priors_of(estimator)
    earlier_proposal = None if model.proposal == "learn" else model.proposal or model.prior
    if not (is_same_law(prior, model.prior) and is_same_law(proposal, earlier_proposal)):
        return False
    return proposal is not None or model.amortized.could_have_drawn(simulations.theta[:, model.inferred])


def _is_same_module(given: Any, trained: Any) -> bool:
    """Whether the layers are of the same kinds and, unless lazy, of the same shapes."""
    if given is None or trained is None:
        return given is trained
    kinds, trained_kinds = (
        [getattr(m, "cls_to_become", None) or type(m) for m in n.modules()] for n in (given, trained)
    )
    pairs = zip(given.parameters(), trained.parameters(), strict=False)
    return kinds == trained_kinds and all(is_lazy(first) or first.shape == second.shape for first, second in pairs)
