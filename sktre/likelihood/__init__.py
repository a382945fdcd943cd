"""The other side of the ratio, factored over the columns of x.

    p(θ | x) / p(θ) = p(x | θ) / p(x),    p(x | θ) = Π_j p(x_j | θ, x_<j)

A simulation gives the posterior's side one example, and this side one for every column.
"""

from sktre.likelihood import counts, mixtures  # noqa: F401  (a saved model may name either kind of noise)
