"""What a telescope is made of: its inputs, the network and its heads, any classifier, calibration maps."""
