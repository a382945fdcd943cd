"""Bring the saved attributes of an object from an earlier format to the current one. All of it is plain dicts."""

from typing import Any

type Plain = dict[str, Any]


def migrate(cls: type, attributes: Plain, saved_format: int) -> Plain:
    if saved_format < 2:
        attributes = {name: _renamed(_typed_factors(value)) for name, value in attributes.items()}
        ancestors = {ancestor.__name__ for ancestor in cls.__mro__}
        for name in ancestors & _FROM_FORMAT_1.keys():
            attributes = _FROM_FORMAT_1[name](dict(attributes))
    return attributes


def _typed_factors(value: Any) -> Any:
    """A flag told the network's two heads apart, and each is now a kind of its own."""
    if type(value) is not dict or value.get("sktre_kind") != "network_factors":
        return value
    kind = "mixture_factors" if value["is_mixture"] else "free_factors"
    return _plain(kind, view=value["view"], start=value["start"], weights=value["weights"])


def _renamed(value: Any) -> Any:
    """The transform of θ called the distribution of the simulations its prior."""
    if type(value) is not dict or value.get("sktre_kind") != "parameter_space":
        return value
    return {"proposal" if name == "prior" else name: field for name, field in value.items()}


def _ratio_density(attributes: Plain) -> Plain:
    return {"transform_" if name == "space_" else name: value for name, value in attributes.items()}


def _trained_estimator(attributes: Plain) -> Plain:
    """What it learned was spread over five attributes, and is now one model."""
    attributes |= {"proposal": None, "parameters": None, "callbacks": None, "n_jobs": None}
    if "factors_" not in attributes:
        return attributes
    transform = attributes.pop("space_")
    typical = attributes.pop("typical_")
    telescope = _plain(
        "telescope", transform=transform, factors=attributes.pop("factors_"), maps=((),) * len(transform["ends"])
    )
    reader = _plain("number_reader", embedding=attributes.pop("embedding_"))
    attributes["landmarks_"] = {}
    attributes["model_"] = _plain(
        "model",
        observer=_plain("observer", schema=attributes.pop("schema_"), reader=reader),
        amortized=_plain(
            "telescope_posterior",
            telescope=telescope,
            prior_factors=attributes.pop("prior_factors_"),
            n_simulations=typical["n_simulations"],
        ),
        names=transform["names"],
        is_named=transform["is_named"],
        inferred=tuple(range(len(transform["names"]))),
        prior=transform["proposal"],
        typical=(typical,),
    )
    return attributes


def _calibrated_ratio(attributes: Plain) -> Plain:
    """It did not record which rows were kept from training."""
    return attributes | {"held_out_period_": None} if "maps_" in attributes else attributes


def _chebyshev_sampler(attributes: Plain) -> Plain:
    attributes.pop("schema_", None)
    return attributes


def _pipeline(attributes: Plain) -> Plain:
    """It did not record whether a step had learned from θ, so a warm start assumes that any fitted one has."""
    if "_schema" in attributes:
        attributes["_fitted"] = _plain("fitted_steps", schema=attributes.pop("_schema"), has_own_rows=True)
    return attributes


def _chebyshev_density(attributes: Plain) -> Plain:
    attributes["panels"] = attributes.pop("_panels")
    return attributes


def _plain(kind: str, **fields: Any) -> Plain:
    return {"sktre_kind": kind, **fields}


_FROM_FORMAT_1 = {
    "TrainedEstimator": _trained_estimator,
    "CalibratedRatio": _calibrated_ratio,
    "ChebyshevPosteriorSampler": _chebyshev_sampler,
    "ChebyshevDensity": _chebyshev_density,
    "Pipeline": _pipeline,
    "RatioDensity": _ratio_density,
}
