import re

import numpy as np
import pytest
from scipy import stats

from sktre import GibbsNormalSampler
from sktre.diagnostics import check


@pytest.mark.parametrize("noise", [1, 2, 0.5])
def test_the_finding_leads_with_the_gap_that_decides(noise):
    rng = np.random.default_rng(0)
    mu = rng.normal(size=(2000, 1))
    model = GibbsNormalSampler(mu_precision=1, tau=1)
    x = rng.normal(mu, noise, (2000, 100))
    finding = check(model, np.hstack([mu, np.ones_like(mu)]), x).findings[0]
    gap, allowed, nominal, actual = (float(number) / 100 for number in re.findall(r"([\d.]+)%", finding.message))

    def exact_coverage(level):  # the posterior's sd is 1 / noise times the true error
        return 2 * stats.norm.cdf(stats.norm.ppf((1 + level) / 2) / noise) - 1

    levels = np.linspace(0, 1, 1001)
    assert gap == pytest.approx(np.abs(exact_coverage(levels) - levels).max(), abs=0.04)
    assert actual == pytest.approx(exact_coverage(nominal), abs=0.04)
    assert gap == pytest.approx(abs(actual - nominal), abs=0.002)
    assert finding.passed == (gap <= allowed) == (noise == 1)
    assert ("too wide" in finding.message) == (noise < 1)
