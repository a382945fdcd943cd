"""Trawl processes: stationary series whose autocorrelation and marginal law are chosen separately."""

from sktre.trawl.simulator import TrawlSimulator

__all__ = ["TrawlSimulator"]
