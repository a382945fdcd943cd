"""Inference for one data set, in rounds of simulations that close in on its posterior.

    log p(θ | x_obs) = log prior(θ) + a · log r_likelihood(θ) + b · log r_posterior(θ) + constant

Each round learns both sides of the ratio from the runs near the data, and held-out runs choose a and b. Points are z,
the prior's standard coordinates, and a distribution is its log ratio over their reference, so that a discrete
parameter needs no case of its own. Proposals and samplers work on y, the normal scores of z.
"""
