"""What users hold, read once: numbers, labels, masks, failed runs, and rows that share a θ."""
