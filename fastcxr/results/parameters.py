"""The help for the parameters that every function of resampling shares."""

RESAMPLING = """
groups : array-like, mapping, "patient" or "image", optional
    The patient of each row: an array in the order of `row_ids`, or a mapping from image id.
    A patient's rows are drawn together. The default is the patients that the rows carry, from a
    reader or from ids such as NIH's; without any, images count as independent. "image" draws
    images although patients are known, and "patient" is an error if they are not.
strata : array-like, mapping or str, optional
    A value for each row, or the name of an attribute such as "site". Patients are drawn within
    their stratum, which keeps its size.
n_resamples : int, default 2000
    The number of bootstrap resamples.
rng : int or numpy.random.Generator, optional
    The seed. One that is made here is recorded in the result's settings.
confidence_level : float, default 0.95
    The share of studies in which the interval should hold the true value.
method : str, default "auto"
    How replicates become limits. The default chooses for each label: expanded BCa, widened where
    few patients or events decide the value. To match another tool, name "expanded_bca", "bca",
    "percentile", "basic", "normal" or "logit", or for a proportion of independent rows "wilson"
    or "clopper_pearson".
alternative : {"two-sided", "greater", "less"}, default "two-sided"
    "greater" gives a lower limit only, and "less" an upper one.
simultaneous : bool, default False
    Widen the labels' intervals so that they all hold at once.
adjust : {"holm", "bh"}, optional
    Adjust the labels' p-values for their number, by Holm's or Benjamini and Hochberg's method.
margin : float, optional
    Also test that the first score is not worse than the second by this much or more. The level
    is that of one tail of the interval, 2.5% by default.
undefined : {"skip_label", "skip_replicate"}, default "skip_label"
    Where a label is undefined in a resample, drop that label from the resample, or the resample
    from the interval of the average. With "auto", a dropped label counts at its estimate.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
executor : concurrent.futures.Executor or distributed.Client, optional
    Run the work there, in place of our own threads. The result is the same.
progress : callable, optional
    Called as `progress(resamples_done, n_resamples)`.
"""
