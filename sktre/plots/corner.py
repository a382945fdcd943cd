"""The posterior's marginals and pairs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter

from sktre._random import Seed, stream
from sktre.data.validation import Array, as_theta
from sktre.diagnostics.subject import model_of, parameter_names
from sktre.plots.base import Display, as_label, curves_on, legend, style

_BINS = 60
_PRIOR_DRAWS = 100_000


class CornerDisplay(Display):
    """Each parameter's density beside its prior, and each pair's 50% and 90% highest-density regions.

    Parameters
    ----------
    draws : array of shape (n, d)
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
        self.draws = as_theta(draws, names)
        self.names = list(names or parameter_names(None, self.draws.shape[1]))
        self.mode, self.truth = (None if point is None else as_theta(point, self.names)[0] for point in (mode, truth))
        self.prior_draws = prior_draws

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        x_obs: Any,
        *,
        truth: Any = None,
        n_samples: int = 20_000,
        name: str | None = None,
        ax: Any = None,
        random_state: Seed = 0,
    ) -> Self:
        """Plot the posterior of `x_obs`, under `name` in the legend."""
        draws = estimator.sample(x_obs, n_samples, random_state=random_state)
        prior = model_of(estimator, draws).posterior.prior_draws(_PRIOR_DRAWS, stream(random_state, "plot"))
        mode = estimator.describe(x_obs)["mode"].to_numpy()
        display = cls(
            draws, names=parameter_names(estimator, draws.shape[1]), mode=mode, truth=truth, prior_draws=prior
        )
        return display.plot(ax=ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        d = len(self.names)
        axes = self._panels(ax, d, d, (4.5, 3.2) if d == 1 else (max(1.35, 5.5 / d),) * 2)
        earlier = len(curves_on(axes[0, 0]))
        look, edges = style(earlier), [_bin_edges(column) for column in self.draws.T]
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
        legend(axes[0, -1], axes[0, 0], loc="upper right", fontsize="medium", frameon=False)
        if d > 1:
            axes[0, -1].get_legend().set_title("contours: 50%, 90%")
            axes[0, -1].get_legend().set_in_layout(False)
        return self

    def _limits(self, j: int, edges: Array, earlier: Any) -> tuple[float, float]:
        ends = [edges[0], edges[-1], *([] if earlier is None else earlier.get_xlim())]
        if self.truth is not None:
            ends += [self.truth[j] + side * 0.03 * np.ptp(ends) for side in (-1, 1)]
        return min(ends), max(ends)

    def _marginal(self, ax: Any, j: int, edges: Array, look: dict[str, Any], name: str, with_prior: bool) -> None:
        if with_prior and self.prior_draws is not None:
            ax.fill_between(*_density_curve(self.prior_draws[:, j], edges), color="0.85", linewidth=0, label="prior")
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
        ax.set_ylim(0, 1.08 * max(curve.get_ydata().max() for curve in curves_on(ax)))

    def _pair(self, ax: Any, pair: list[int], edges: list[Array], look: dict[str, Any]) -> None:
        across, up = (edges[j] for j in pair)
        counts = np.histogramdd(self.draws[:, pair], [across, up])[0]
        density = gaussian_filter(counts, [_smoothing(across), _smoothing(up)]).T
        ordered = np.sort(density, axis=None)
        levels = np.unique(ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), [0.1, 0.5])] * (1 - 1e-9))
        # The rim repeats the outer bins, so that a region reaches an edge that holds mass.
        grid = (*(np.r_[e[0], (e[1:] + e[:-1]) / 2, e[-1]] for e in (across, up)), np.pad(density, 1, "edge"))
        ax.contourf(*grid, [levels[-1], np.inf], colors=[look["color"]], alpha=0.25)
        ax.contour(*grid, levels, colors=[look["color"]], linestyles=[look["linestyle"]], linewidths=1.1)
        if self.mode is not None:
            ax.plot(*self.mode[pair], "o", color=look["color"], markersize=4)
        if self.truth is not None:
            ax.plot(*self.truth[pair], "kx", markersize=7, markeredgewidth=1.5)

    def _label(self, ax: Any, i: int, j: int) -> None:
        is_bottom, is_left = i == len(self.names) - 1, j == 0 < i
        ax.locator_params(nbins=3)
        ax.tick_params(labelbottom=is_bottom, labelleft=is_left, left=i != j, labelsize="small")
        ax.tick_params(axis="x", labelrotation=45 if len(self.names) > 3 else 0)
        for axis in ax.xaxis, ax.yaxis:  # in full, since a shared offset would run into the labels
            axis.set_major_formatter("{x:.12g}")
        if is_bottom:
            ax.set_xlabel(self.names[j], parse_math=False)
        if j == 0:
            ax.set_ylabel(self.names[i] if i else "density", parse_math=False)


def _bin_edges(draws: Array) -> Array:
    values = np.unique(draws)
    if len(values) < _BINS:  # discrete
        step = np.diff(values).min() if len(values) > 1 else max(abs(values[0]), 1) / 10
        return np.linspace(values[0] - step / 2, values[-1] + step / 2, min(round(np.ptp(values) / step) + 2, _BINS))
    low, lowish, highish, high = np.quantile(draws, [0.0005, 0.05, 0.95, 0.9995])
    reach = 1.5 * (highish - lowish)
    return np.linspace(max(low, lowish - reach), min(high, highish + reach), _BINS + 1)


def _smoothing(edges: Array) -> float:
    return 1.4 if len(edges) > _BINS else 0.0


def _density_curve(draws: Array, edges: Array) -> tuple[Array, Array]:
    density = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
    if not _smoothing(edges):
        return np.repeat(edges, 2), np.r_[0, np.repeat(density, 2), 0]
    return np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]], np.pad(
        gaussian_filter(density, _smoothing(edges)), 1, "edge"
    )
