"""From a telescope to a distribution: the two routes that draw from it and normalise it."""
