"""The network's settings, checked once."""

from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Self

from sktre.data.validation import check_choice, check_count
from sktre.factors.classifier import ClassifierFactors
from sktre.training.heads import HEADS, Head, MixtureHead, NetworkHead

LARGE_SAMPLE = 25_000  # rows from which a network is held back more by its training than by noise


@dataclass(frozen=True)
class Settings:
    head: Head = field(default_factory=MixtureHead)
    classifier: Any = None
    width: int | None = None
    n_components: int = 4
    learning_rate: float = 0.01
    weight_decay: float = 7e-4  # per step
    max_epochs: int = 500
    callbacks: tuple[Any, ...] = ()
    device: str = "cpu"
    is_fine_tuning: bool = False  # on fewer rows than the network has learned from

    @classmethod
    def of(cls, estimator: Any, **others: Any) -> Self:
        """Those of the estimator's parameters that are settings, and `others`. A head goes by its name."""
        given = {each.name: getattr(estimator, each.name) for each in fields(cls) if hasattr(estimator, each.name)}
        given |= others
        if "head" in given:
            check_choice(given["head"], tuple(HEADS), "head")
            given["head"] = HEADS[given["head"]]
        if given.get("classifier") is not None:
            given["head"] = ClassifierFactors
        if given.get("width") is not None:
            given["width"] = check_count(given["width"], "width", minimum=2)
        for name in ("n_components", "max_epochs"):
            if name in given:
                given[name] = check_count(given[name], name)
        rate = given.get("learning_rate", 1)
        if not isinstance(rate, Real) or not 0 < float(rate) < float("inf"):
            raise ValueError(f"learning_rate must be a positive number; got {rate!r}.")
        given["callbacks"] = _check_callbacks(given.get("callbacks"))
        return cls(**given)

    @property
    def network_head(self) -> NetworkHead:
        if not isinstance(self.head, NetworkHead):
            raise ValueError(
                "An embedding is trained with sktre's own network. Pass embedding or classifier, not both."
            )
        return self.head

    def width_for(self, n_rows: int, n_parameters: int, n_features: int) -> int:
        """The units in a layer: more for more independent rows, parameters or features."""
        if self.width is not None:
            return self.width
        least = 16
        if n_rows >= LARGE_SAMPLE:
            least = max(24 if n_rows < 10 * LARGE_SAMPLE else 32, 2 * n_parameters)
        wanted = min(2 * max(n_parameters, n_features), 32)
        return max(least, wanted) + self.network_head.extra_width


def _check_callbacks(callbacks: Any) -> tuple[Any, ...]:
    if callbacks is None:
        return ()
    if isinstance(callbacks, list | tuple):
        unnamed = [item[-1] if isinstance(item, list | tuple) and len(item) == 2 else item for item in callbacks]
        if all(hasattr(callback, "on_epoch_end") for callback in unnamed):
            return tuple(callbacks)
    raise TypeError(f"callbacks must be a list of skorch callbacks, or of (name, callback) pairs; got {callbacks!r}.")
