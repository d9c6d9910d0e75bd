"""From replicates to limits and p-values. Every array has a last axis of columns.

The columns are a result's labels, and then its overall value. In the order of use:
`bootstrap_samples` draws a `Sample` for each score or difference, `limits` applies the chosen
method to it, and `default_limits` is the method "auto", which rests on `small_sample`.
"""
