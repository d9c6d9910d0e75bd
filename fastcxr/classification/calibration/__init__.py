"""Metrics of predicted probabilities: calibration and net benefit."""
