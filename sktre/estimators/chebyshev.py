"""Independent posterior draws by Chebyshev approximation of each conditional.

    p(θ_j | x, θ_<j) ∝ Σ_k c_k T_k(θ_j)

The series integrates in closed form, so a draw is the inverse of its CDF at a uniform.
"""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

from sktre.data.validation import check_count
from sktre.estimators.nesting import thawed
from sktre.estimators.wrapper import Wrapper, clone_to_fit
from sktre.model import Model
from sktre.posterior.series import DEFAULT_TOL, ChebyshevSettings


class ChebyshevPosteriorSampler(Wrapper):
    """Draw from a ratio estimator's posterior one block at a time, by inverting Chebyshev series.

    Parameters
    ----------
    estimator : estimator
        It is cloned and fitted, unless it is in a `FrozenEstimator`. Its blocks hold one or two parameters.
    degree : int or "auto", default="auto"
        "auto" splits the range that holds the mass until each piece's coefficients have decayed.
        A number fixes the degree on that range instead, and warns if it is not enough.
    tol : float, default=1e-3
        The largest of a piece's last coefficients, as a share of the mass. On a smooth density the
        CDF's error is far smaller.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    """

    __module__ = "sktre"

    def __init__(self, estimator: Any, *, degree: int | str = "auto", tol: float = DEFAULT_TOL) -> None:
        self.estimator = estimator
        self.degree = degree
        self.tol = tol

    def fit(self, theta: Any, x: Any) -> Self:
        """Fit the wrapped estimator."""
        self._check_estimator()
        self._settings()
        unfitted = clone_to_fit(self.estimator, getattr(self, "estimator_", None))
        estimator = thawed(unfitted.fit(theta, x))
        if wide := [block for block in estimator.blocks_ if len(block) > 2]:
            raise ValueError(
                f"Chebyshev sampling takes blocks of one or two parameters, but one holds {wide[0]}. "
                "Split it, or call the estimator's own sample, which uses SMC."
            )
        self.estimator_ = estimator
        self.n_failed_ = estimator.n_failed_
        return self

    def _settings(self) -> ChebyshevSettings:
        if not isinstance(self.tol, Real) or not 1e-12 <= float(self.tol) <= 0.1:
            raise ValueError(f"tol must be a number from 1e-12 to 0.1; got {self.tol!r}.")
        degree = None if self.degree == "auto" else check_count(self.degree, "degree, unless 'auto',", 2)
        if degree is not None and degree > 1024:
            raise ValueError(f"degree must be at most 1024; got {degree}. 'auto' can resolve any detail.")
        return ChebyshevSettings(always=True, degree=degree, tol=self.tol)

    @property
    def model_(self) -> Model:  # type: ignore[override]
        """The wrapped estimator's model, drawn from by Chebyshev series."""
        inner = self.estimator_.model_
        amortized = replace(inner.amortized, chebyshev=self._settings())
        return replace(inner, amortized=amortized)
