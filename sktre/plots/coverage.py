"""Nominal against actual coverage."""

import copy
from functools import partial
from typing import Any, Self

from sktre._random import Seed
from sktre.diagnostics.calibration import Coverage, coverage, rank_test
from sktre.estimators.calibrated import CalibratedRatio
from sktre.estimators.nesting import thawed
from sktre.estimators.wrapper import Wrapper
from sktre.pipeline import Pipeline
from sktre.plots.base import BAND, GUIDE, Display, as_label, curves_on, legend, style


class CoverageDisplay(Display):
    """Coverage of the joint posterior and of each factor. A curve below the diagonal is overconfident.

    Parameters
    ----------
    coverage : Coverage
    uncalibrated : Coverage, optional
    """

    def __init__(self, coverage: Coverage, *, uncalibrated: Coverage | None = None) -> None:
        self.coverage, self.uncalibrated = coverage, uncalibrated

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        theta: Any,
        x: Any = None,
        *,
        n_samples: int = 500,
        name: str | None = None,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot the coverage on fresh simulations: before and after, if the estimator is calibrated."""
        measure, before = (
            partial(coverage, theta=theta, x=x, n_samples=n_samples, random_state=random_state),
            _uncalibrated(estimator),
        )
        return cls(measure(estimator), uncalibrated=None if before is None else measure(before)).plot(ax=ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        axes = self._wrapped_panels(
            ax, [part.name for part in _parts(self.coverage)], "nominal coverage", "actual coverage"
        )
        curves = [(as_label(name) or "posterior", self.coverage)]
        if self.uncalibrated is not None:
            curves = [(as_label(name) or "calibrated", self.coverage), ("before", self.uncalibrated)]
        for label, result in curves:
            for panel, part in zip(axes, _parts(result), strict=True):
                if not curves_on(panel):
                    band = rank_test(part.credibility, 0.05).band
                    panel.fill_between([0, 1], [-band, 1 - band], [band, 1 + band], **BAND, label="95% band")
                    panel.plot([0, 1], [0, 1], **GUIDE)
                look = style(len(curves_on(panel)))
                panel.plot(part.levels, part.empirical, **look, label=f"{label}, W1 {part.w1:.3f}", gid="curve")
                panel.set(xlim=(0, 1), ylim=(0, 1))
                legend(panel, loc="upper left", fontsize="x-small")
        return self


def _parts(result: Coverage) -> list[Coverage]:
    return [result, *result.factors] if len(result.factors) > 1 else [result]


def _uncalibrated(estimator: Any) -> Any:
    """A view of the estimator without its calibration maps, or None if it has none."""
    view = copy.copy(thawed(estimator))
    if isinstance(view, CalibratedRatio):
        view.maps_ = (None,) * len(view.maps_)
        return view
    if isinstance(view, Wrapper):
        return _uncalibrated(view.estimator_)
    if isinstance(view, Pipeline) and (last := _uncalibrated(view.steps[-1][1])) is not None:
        view.steps = [*view.steps[:-1], (view.steps[-1][0], last)]
        return view
    return None
