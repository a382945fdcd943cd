"""The one way to train a network: losses, batches, optimiser, schedule, and the choice between candidates."""
