"""Running simulators, and keeping what they gave."""
