"""Nominal against actual coverage: the level α against P(θ lies in the highest-density region of mass α)."""

from dataclasses import replace
from typing import Any, Self

from sktre._random import Seed
from sktre.diagnostics.calibration import Coverage, measure_coverage, rank_test
from sktre.diagnostics.held_out import HeldOut, held_out_for
from sktre.diagnostics.models import model_of
from sktre.plots.base import BAND, GUIDE, Display, as_label, curves_on, legend, style
from sktre.posterior.amortized import AmortizedPosterior
from sktre.posterior.given import Posterior
from sktre.posterior.telescope import TelescopePosterior


class CoverageDisplay(Display):
    """Coverage of the joint posterior and of each factor. A curve below the diagonal is overconfident.

    Parameters
    ----------
    coverage : Coverage
    uncalibrated : Coverage, optional
    """

    def __init__(self, coverage: Coverage, *, uncalibrated: Coverage | None = None) -> None:
        self.coverage = coverage
        self.uncalibrated = uncalibrated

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
        after = measure_coverage(held_out_for(estimator, theta, x), n_samples, random_state)
        before = None
        model = model_of(estimator, theta)
        if (raw := _without_calibration(model.amortized)) is not None:
            uncalibrated = replace(model, amortized=raw)
            if isinstance(estimator, Posterior):
                held_out = held_out_for(uncalibrated.given(estimator.x_obs, fixed=estimator.fixed), theta, x)
            else:
                held_out = HeldOut.read(uncalibrated, theta, x)
            before = measure_coverage(held_out, n_samples, random_state)
        return cls(after, uncalibrated=before).plot(ax=ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        titles = [part.name for part in _parts(self.coverage)]
        axes = self._wrapped_panels(ax, titles, "nominal coverage", "actual coverage")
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
                panel.plot(part.levels, part.empirical, **look, label=f"{label}, error {part.w1:.3f}", gid="curve")
                panel.set(xlim=(0, 1), ylim=(0, 1))
                legend(panel, loc="upper left", fontsize="x-small")
        return self


def _parts(result: Coverage) -> list[Coverage]:
    return [result, *result.factors] if len(result.factors) > 1 else [result]


def _without_calibration(posterior: AmortizedPosterior) -> AmortizedPosterior | None:
    """The posterior without its calibration maps, or None if it has none."""
    if not isinstance(posterior, TelescopePosterior) or not any(posterior.telescope.maps):
        return None
    no_maps = ((),) * len(posterior.blocks)
    return replace(posterior, telescope=replace(posterior.telescope, maps=no_maps))
