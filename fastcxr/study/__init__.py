"""Whole studies: all that happens between the user's options and a table of results.

Start at `study.py`. `families/` reads and scores each kind of data, and `comparisons/` says what
is compared with what. `evaluate`, `rank`, `mean` and `mrmc` are the public functions.
"""
