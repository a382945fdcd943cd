"""Summary statistics of a time series, for inference on stationary models such as trawl processes."""

from sktre.summaries.series import SeriesSummary

__all__ = ["SeriesSummary"]
