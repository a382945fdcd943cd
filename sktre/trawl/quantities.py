"""What people read off a trawl fit, as further rows and a title for its table."""

from typing import Any

import numpy as np

from sktre._saving import learned
from sktre.data.validation import Array
from sktre.trawl.simulator import TrawlSimulator

_LAGS = np.array([1, 2, 5, 10])  # in steps
# Less than this is lost in a sample of the usual length, and the verdict needs this much of the posterior.
_CLEAR_WINDOW = 0.5
_CLEAR_NOISE = 0.1
_SURE = 0.9


@learned("trawl_quantities")
class TrawlQuantities:
    """θ has the columns of `simulator`, and may go on with the measurement's."""

    simulator: TrawlSimulator

    def rows(self, theta: Array) -> dict[str, Array]:
        simulator = self.simulator.for_columns(theta.shape[1])
        processes = simulator.processes(theta)
        lags = _LAGS * simulator.time_step
        rho = np.array([process.autocorrelation(lags) for process in processes])
        mean, sd = np.transpose([process.marginal.moments() for process in processes])
        rows = {f"rho({lag:g})": column for lag, column in zip(lags, rho.T, strict=True)} | {"mean": mean, "sd": sd}
        return rows | dict(zip(simulator.parameter_names, theta.T, strict=True))

    def title(self, rows: dict[str, Array]) -> str:
        """The marginal, and what the data say of their measurement."""
        found = [family_name(self.simulator.marginal)]
        if np.mean(rows.get("window", 0) > _CLEAR_WINDOW) > _SURE:
            found.append("averaged")
        if np.mean(rows.get("noise", 0) > _CLEAR_NOISE) > _SURE:
            found.append("with noise")
        return ", ".join(found)


def family_name(family: Any) -> str:
    return getattr(family, "__name__", str(family))
