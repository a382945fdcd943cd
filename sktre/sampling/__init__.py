"""Chebyshev and SMC sampling, as plain numerics that know no estimator."""
