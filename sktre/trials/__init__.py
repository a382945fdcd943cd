"""Many independent trials of one θ, and groups of trials under a population.

    log p(θ | x_1, …, x_T) = log prior(θ) + Σ_t log p(x_t | θ) + constant

A log ratio serves as well as a log likelihood, since the two differ by a term without θ.
"""
