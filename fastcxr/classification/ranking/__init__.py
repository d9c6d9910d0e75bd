"""Metrics and curves that read only the order of the scores. Start at `auroc`."""
