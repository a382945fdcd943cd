import io

import gallery
import matplotlib
import numpy as np
import pytest
from known_posteriors import G
from matplotlib import pyplot
from matplotlib.transforms import Bbox
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sktre import CalibratedRatio, GibbsNormalSampler, Prior, TelescopingRatioEstimator, plots

NAMES = ["cost $ <b>", r"$\not{maths$"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_gallery_is_drawn(tmp_path):
    gallery.main(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 7


def test_names_are_shown_as_typed():
    prior = Prior(dict(zip(NAMES, [stats.norm(), stats.randint(0, 3)], strict=True)))
    theta = prior.sample(400, random_state=0)
    x = np.random.default_rng(0).normal(theta)
    model = TelescopingRatioEstimator(prior, random_state=0).fit(theta, x)
    displays = [
        kind.from_estimator(model, theta[:50], x[:50], name="_$a^$")
        for kind in (plots.CoverageDisplay, plots.RankDisplay, plots.ReliabilityDisplay)
    ]
    for display in [*displays, plots.CornerDisplay.from_estimator(model, x[0], name="_$a^$", ax=pyplot.subplots()[1])]:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            display.figure_.savefig(page := io.StringIO(), format="svg")
        assert all(text in page.getvalue() for text in ("cost $ &lt;b&gt;", NAMES[1], "_$a^$"))


def test_the_corner_plot_draws_the_density_and_overlays(fitted_g):
    first = plots.CornerDisplay.from_estimator(fitted_g, 1.0, truth=0.5)
    second = plots.CornerDisplay.from_estimator(fitted_g, -1.0, ax=first.ax_)
    curves = [line for line in second.ax_.lines if line.get_gid() == "curve"]
    for curve, x in zip(curves, (1, -1), strict=True):
        assert curve.get_ydata() == pytest.approx(G.marginals([x])[0].pdf(curve.get_xdata()), abs=0.06)
    assert curves[0].get_linestyle() != curves[1].get_linestyle()


def test_the_chebyshev_fit_lies_on_its_density():
    exact, fit = plots.ChebyshevDisplay.from_density(stats.laplace.pdf, (-30, 30)).ax_[0].lines[:2]
    assert fit.get_ydata() == pytest.approx(stats.laplace.pdf(exact.get_xdata()), abs=1e-9)


@pytest.mark.parametrize("is_inset", [False, True])
def test_axes_placed_by_hand_are_divided_within_their_frame(is_inset, fitted_pair):
    frame = (0.2, 0.3, 0.6, 0.5)
    ax = pyplot.subplots()[1].inset_axes(frame) if is_inset else pyplot.figure().add_axes(frame)
    display = plots.CornerDisplay.from_estimator(fitted_pair, [3, 5, 7, 10, 12], ax=ax)
    display.figure_.canvas.draw()
    boxes = [panel.bbox for panel in display.ax_.ravel()]
    assert Bbox.union(boxes).extents == pytest.approx(ax.bbox.extents)
    top_left, top_right, bottom_left, _ = boxes
    assert top_left.x1 < top_right.x0
    assert bottom_left.y1 < top_left.y0


def test_gibbs_with_a_known_mean_is_drawn():
    display = plots.GibbsDisplay.from_estimator(GibbsNormalSampler(mu=0), [1, -1, 2])
    curve = display.ax_[1, 1].lines[0]
    assert curve.get_ydata() == pytest.approx(stats.gamma(1.5, scale=1 / 3).pdf(curve.get_xdata()))


def test_a_posterior_is_plotted_as_its_estimator_is(fitted_g):
    posterior = fitted_g.given(1.0)
    for kind in plots.CornerDisplay, plots.ChebyshevDisplay:
        displays = [kind.from_estimator(fitted_g, 1.0), kind.from_estimator(posterior), kind.from_posterior(posterior)]
        if kind is plots.CornerDisplay:
            displays.append(kind(posterior).plot())
        first, *others = (np.ravel(display.ax_)[0].lines[0].get_xydata() for display in displays)
        assert all(np.array_equal(first, other) for other in others)


def test_a_fixed_parameter_is_a_line_at_its_value(fitted_pair):
    x_obs = [3, 5, 7, 10, 12]
    name = fitted_pair.parameter_names_[0]
    value = fitted_pair.describe(x_obs).loc[name, "median"]
    posterior = fitted_pair.given(x_obs, fixed={name: value})
    axes = plots.CornerDisplay.from_posterior(posterior, n_samples=4000).ax_
    assert list(axes[0, 0].lines[0].get_xdata()) == [value, value]
    interval = axes[1, 0].lines[1]
    free = posterior.describe().iloc[1]
    assert list(interval.get_xdata()) == [value, value]
    assert interval.get_ydata() == pytest.approx([free["5%"], free["95%"]], abs=0.15 * free["sd"])


def test_a_series_is_drawn_from_its_posterior():
    def simulate(theta, rng):
        return rng.normal(theta[:, :1], theta[:, 1:] ** -0.5, (len(theta), 400))

    posterior = GibbsNormalSampler().given(np.random.default_rng(0).normal(size=400))
    for make in plots.SeriesDisplay.from_posterior, plots.SeriesDisplay.from_estimator:
        median = make(posterior, simulate, max_lag=3).ax_[0].lines[0]
        assert median.get_ydata() == pytest.approx([1, 0, 0, 0], abs=0.02)


def test_coverage_before_calibration_is_that_of_the_wrapped_estimator(fitted_g):
    theta, x = G.pairs(700, seed=1)
    x = np.random.default_rng(0).normal(x, 0.7)
    model = CalibratedRatio(FrozenEstimator(fitted_g)).fit(theta[200:], x[200:])
    raw = plots.CoverageDisplay.from_estimator(fitted_g, theta[:200], x[:200], n_samples=50)
    assert raw.uncalibrated is None
    for each in model, model.given(1.0):
        display = plots.CoverageDisplay.from_estimator(each, theta[:200], x[:200], n_samples=50)
        assert np.array_equal(display.uncalibrated.credibility, raw.coverage.credibility)
        assert display.coverage.w1 < raw.coverage.w1
