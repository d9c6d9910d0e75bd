"""Metrics of 0/1 decisions, and the thresholds that make them. Start at `rates`."""
