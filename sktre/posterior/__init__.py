"""From a telescope to a distribution: the two samplers that draw from it and normalise it."""
