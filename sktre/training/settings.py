"""The network's settings, checked once."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from sktre.data.validation import check_count

PLENTY = 25_000  # rows from which a network is held back more by its training than by noise


@dataclass(frozen=True)
class Settings:
    is_mixture: bool = True
    width: int | None = None
    n_components: int = 4
    learning_rate: float = 0.01
    max_epochs: int = 500
    device: str = "cpu"
    refits_start: bool = True  # where training continues

    @classmethod
    def of(cls, estimator: Any, **others: Any) -> Self:
        """Those of the estimator's parameters that are settings."""
        given = {field.name: getattr(estimator, field.name) for field in fields(cls) if hasattr(estimator, field.name)}
        for name in ("width", "n_components", "max_epochs"):
            if name in given and (name != "width" or given[name] is not None):
                given[name] = check_count(given[name], name, minimum=2 if name == "width" else 1)
        rate = given.get("learning_rate", 1)
        if not isinstance(rate, Real) or not 0 < float(rate) < float("inf"):
            raise ValueError(f"learning_rate must be a positive number; got {rate!r}.")
        return cls(**given, **others)

    def shape_for(self, n_rows: int, n_parameters: int, n_features: int) -> tuple[int, int]:
        """The width and the number of members.

        Three narrow mixtures overfit less than one wide one. A free head has more to learn, and is one network.
        """
        least = 16 if n_rows < PLENTY else max(24 if n_rows < 10 * PLENTY else 32, 2 * n_parameters)
        width = max(least, min(2 * max(n_parameters, n_features), 32))
        return (self.width or width, 3) if self.is_mixture else (self.width or width + 32, 1)
