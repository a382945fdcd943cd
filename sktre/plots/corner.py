"""The posterior's marginals q(θ_j | x) and pairs q(θ_i, θ_j | x), as smoothed histograms of its draws."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter

from sktre._random import Seed, stream
from sktre.data.validation import Array, as_theta
from sktre.diagnostics.models import default_names, draws_of, for_data, model_of, posterior_of
from sktre.model import Model
from sktre.plots.base import Display, as_label, curves_on, legend, style
from sktre.posterior.given import Posterior

_BINS = 60
_DRAWS = 20_000
_PRIOR_DRAWS = 100_000


class CornerDisplay(Display):
    """Each parameter's density beside its prior, and each pair's 50% and 90% highest-density regions.

    A fixed parameter is a line at its value, and its pairs show the other's central 50% and 90% intervals.

    Parameters
    ----------
    draws : array of shape (n, d), or Posterior
        A Posterior is drawn from, and brings its names, mode and prior.
    names : list of str, optional
    mode, truth : array of shape (d,), optional
    prior_draws : array of shape (m, d), optional
    """

    def __init__(
        self,
        draws: Any,
        *,
        names: Sequence[str] | None = None,
        mode: Any = None,
        truth: Any = None,
        prior_draws: Any = None,
    ) -> None:
        if isinstance(draws, Posterior):
            posterior = draws
            draws = posterior.sample(_DRAWS, random_state=0)
            names = names or posterior.parameter_names
            if mode is None:
                mode = posterior.describe()["mode"].to_numpy()[: len(posterior.parameter_names)]
            if prior_draws is None:
                prior_draws = _prior_draws(posterior.model, 0)
        self.draws = as_theta(draws, names)
        self.names = list(names or default_names(self.draws.shape[1]))
        self.mode = None if mode is None else as_theta(mode, self.names)[0]
        self.truth = None if truth is None else as_theta(truth, self.names)[0]
        self.prior_draws = prior_draws

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        x_obs: Any = None,
        *,
        truth: Any = None,
        n_samples: int = _DRAWS,
        name: str | None = None,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot the posterior of `x_obs`, under `name` in the legend. A `Posterior` needs no `x_obs`."""
        estimator = for_data(estimator, x_obs)
        draws = draws_of(estimator, x_obs, n_samples, random_state)
        model = model_of(estimator, draws)
        is_posterior = isinstance(estimator, Posterior)
        table = posterior_of(estimator, x_obs).describe() if is_posterior else estimator.describe(x_obs)
        display = cls(
            draws,
            names=model.parameter_names,
            mode=table["mode"].to_numpy()[: draws.shape[1]],
            truth=truth,
            prior_draws=_prior_draws(model, random_state),
        )
        return display.plot(ax=ax, name=name)

    @classmethod
    def from_posterior(
        cls,
        posterior: Posterior,
        *,
        truth: Any = None,
        n_samples: int = _DRAWS,
        name: str | None = None,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot `posterior`, under `name` in the legend."""
        return cls.from_estimator(
            posterior, truth=truth, n_samples=n_samples, name=name, ax=ax, random_state=random_state
        )

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        d = len(self.names)
        side = max(1.35, 5.5 / d)
        axes = self._panels(ax, d, d, (4.5, 3.2) if d == 1 else (side, side))
        earlier = len(curves_on(axes[0, 0]))
        look = style(earlier)
        edges = [_bin_edges(column) for column in self.draws.T]
        limits = [self._limits(j, edges[j], axes[j, j] if earlier else None) for j in range(d)]
        for i, j in np.ndindex(d, d):
            if j > i:
                axes[i, j].set_axis_off()
                continue
            if i == j:
                self._marginal(axes[i, i], i, edges[i], look, as_label(name) or "posterior", with_prior=not earlier)
            else:
                self._pair(axes[i, j], [j, i], edges, look)
                axes[i, j].set_ylim(limits[i])
            axes[i, j].set_xlim(limits[j])
            self._label(axes[i, j], i, j)
        axes[0, 0].figure.align_labels(axes[np.tril_indices(d)])
        # The prior is drawn only for parameters that are free, so take the legend from one of those.
        free = int(np.argmax(np.ptp(self.draws, axis=0) > 0))
        legend(axes[0, -1], axes[free, free], loc="upper right", fontsize="medium", frameon=False)
        if d > 1:
            axes[0, -1].get_legend().set_title("contours: 50%, 90%")
            axes[0, -1].get_legend().set_in_layout(False)
        return self

    def _limits(self, j: int, edges: Array, earlier: Any) -> tuple[float, float]:
        ends = [edges[0], edges[-1]]
        if earlier is not None:
            ends += earlier.get_xlim()
        if self.truth is not None:
            ends += [self.truth[j] + side * 0.03 * np.ptp(ends) for side in (-1, 1)]
        return min(ends), max(ends)

    def _marginal(self, ax: Any, j: int, edges: Array, look: dict[str, Any], name: str, with_prior: bool) -> None:
        if _is_constant(self.draws[:, j]):
            value = self.draws[0, j]
            ax.axvline(value, **look, label=name, gid="curve")
            at_top = {"xy": (value, 0.95), "xycoords": ax.get_xaxis_transform(), "va": "top"}
            ax.annotate(f" = {value:g}", **at_top, color=look["color"], fontsize="small")
        else:
            if with_prior and self.prior_draws is not None:
                prior_curve = _density_curve(self.prior_draws[:, j], edges)
                ax.fill_between(*prior_curve, color="0.85", linewidth=0, label="prior")
            ax.plot(*_density_curve(self.draws[:, j], edges), **look, label=name, gid="curve")
        if self.mode is not None:
            ax.plot(self.mode[j], 0, "o", color=look["color"], markersize=5, clip_on=False, label="mode")
        if self.truth is not None:
            ax.axvline(
                self.truth[j],
                color="k",
                linewidth=1,
                linestyle=":",
                marker="x",
                markevery=[0],
                clip_on=False,
                label="true value",
            )
        heights = [curve.get_ydata().max() for curve in curves_on(ax) if not _is_constant(curve.get_xdata())]
        ax.set_ylim(0, 1.08 * max(heights, default=1))

    def _pair(self, ax: Any, pair: list[int], edges: list[Array], look: dict[str, Any]) -> None:
        draws = self.draws[:, pair]
        if any(map(_is_constant, draws.T)):
            _draw_intervals(ax, draws, look)
        else:
            _draw_regions(ax, draws, edges[pair[0]], edges[pair[1]], look)
        if self.mode is not None:
            ax.plot(*self.mode[pair], "o", color=look["color"], markersize=4)
        if self.truth is not None:
            ax.plot(*self.truth[pair], "kx", markersize=7, markeredgewidth=1.5)

    def _label(self, ax: Any, i: int, j: int) -> None:
        is_bottom = i == len(self.names) - 1
        is_left = j == 0 and i > 0
        ax.locator_params(nbins=3)
        ax.tick_params(labelbottom=is_bottom, labelleft=is_left, left=i != j, labelsize="small")
        ax.tick_params(axis="x", labelrotation=45 if len(self.names) > 3 else 0)
        for axis in ax.xaxis, ax.yaxis:  # in full, since a shared offset would run into the labels
            axis.set_major_formatter("{x:.12g}")
        if is_bottom:
            ax.set_xlabel(self.names[j], parse_math=False)
        if j == 0:
            ax.set_ylabel(self.names[i] if i else "density", parse_math=False)


def _prior_draws(model: Model, random_state: Seed) -> Array | None:
    return model.posterior.prior_draws(_PRIOR_DRAWS, stream(random_state, "plot"))


def _is_constant(values: Any) -> bool:
    return bool(np.ptp(values) == 0)


def _draw_regions(ax: Any, draws: Array, across: Array, up: Array, look: dict[str, Any]) -> None:
    """The 50% and 90% highest-density regions, on the bins with the edges `across` and `up`."""
    counts, _ = np.histogramdd(draws, [across, up])
    density = gaussian_filter(counts, [_smoothing(across), _smoothing(up)]).T
    ordered = np.sort(density, axis=None)
    mass_below = ordered.cumsum() / ordered.sum()
    levels = np.unique(ordered[np.searchsorted(mass_below, [0.1, 0.5])] * (1 - 1e-9))
    # The rim repeats the outer bins, so that a region reaches an edge that holds mass.
    grid = (_centres_and_ends(across), _centres_and_ends(up), np.pad(density, 1, "edge"))
    ax.contourf(*grid, [levels[-1], np.inf], colors=[look["color"]], alpha=0.25)
    ax.contour(*grid, levels, colors=[look["color"]], linestyles=[look["linestyle"]], linewidths=1.1)


def _draw_intervals(ax: Any, draws: Array, look: dict[str, Any]) -> None:
    """Where one of a pair is constant, its regions are segments."""
    ax.plot(
        *np.quantile(draws, [0.25, 0.75], axis=0).T, color=look["color"], linewidth=7, alpha=0.35, solid_capstyle="butt"
    )
    ax.plot(*np.quantile(draws, [0.05, 0.95], axis=0).T, **look, linewidth=1.1)


def _centres_and_ends(edges: Array) -> Array:
    return np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]


def _bin_edges(draws: Array) -> Array:
    values = np.unique(draws)
    if len(values) < _BINS:  # discrete
        step = np.diff(values).min() if len(values) > 1 else max(abs(values[0]), 1) / 10
        n_edges = min(round(np.ptp(values) / step) + 2, _BINS)
        return np.linspace(values[0] - step / 2, values[-1] + step / 2, n_edges)
    low, lowish, highish, high = np.quantile(draws, [0.0005, 0.05, 0.95, 0.9995])
    reach = 1.5 * (highish - lowish)
    return np.linspace(max(low, lowish - reach), min(high, highish + reach), _BINS + 1)


def _smoothing(edges: Array) -> float:
    return 1.4 if len(edges) > _BINS else 0.0


def _density_curve(draws: Array, edges: Array) -> tuple[Array, Array]:
    density = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
    if not _smoothing(edges):
        return np.repeat(edges, 2), np.r_[0, np.repeat(density, 2), 0]
    smoothed = gaussian_filter(density, _smoothing(edges))
    return _centres_and_ends(edges), np.pad(smoothed, 1, "edge")
