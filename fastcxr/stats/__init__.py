"""Scores, intervals and the resampling engine. Knows no metric."""
