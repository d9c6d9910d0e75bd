"""Metrics of labels and scores: ranking, operating points and calibration."""
