"""Values at given lags of each other, in series that may have gaps."""

import numpy as np

from sktre.data.validation import Array


class Times:
    """Which times of a series have a value. The arrays that its methods take hold those values only."""

    def __init__(self, seen: Array) -> None:
        self.seen = seen
        self.column = seen.cumsum() - 1  # of the latest value at each time
        self.is_complete = bool(seen.all())

    def windows(self, z: Array, lag: int, count: int = 2) -> list[Array]:
        """`count` values `lag` apart, earliest first; or at the nearest lag for which the series has any."""
        longest = len(self.seen) // count
        lag = min(lag, longest)
        if self.is_complete:
            return _shifted(z, lag, count)
        others = range(1, min(2 * lag + 64, longest + 1))
        for near in sorted(others, key=lambda other: abs(other - lag)):
            all_seen = np.all(_shifted(self.seen, near, count), axis=0)
            first = np.flatnonzero(all_seen)
            if len(first) > 1:
                return [z.take(self.column[first + k * near], axis=1) for k in range(count)]
        return _shifted(z, 1, count)

    def bridged(self, z: Array) -> Array:
        """The value at every time, on a straight line across each gap."""
        if self.is_complete:
            return z
        at = np.flatnonzero(self.seen)
        share = (np.interp(np.arange(len(self.seen)), at, np.arange(len(at))) - self.column).astype(z.dtype)
        before = z.take(self.column, axis=1)
        return before + share * (z.take(self.column + 1, axis=1, mode="clip") - before)

    def steps(self, z: Array) -> Array:
        """The change at every time, which is zero beside a gap."""
        if self.is_complete:
            return np.diff(z)
        return np.diff(z.take(self.column, axis=1)) * (self.seen[1:] & self.seen[:-1])


def _shifted(z: Array, lag: int, count: int) -> list[Array]:
    return [z[..., k * lag : z.shape[-1] - (count - 1 - k) * lag] for k in range(count)]
