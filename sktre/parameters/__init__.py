"""The prior, the transform of θ to standard coordinates, and the check of θ against the prior."""
