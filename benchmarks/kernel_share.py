"""The share of a study's time on one thread that is spent inside kernels, and so outside the GIL.

The rest limits what more cores can gain. `python -m benchmarks.kernel_share` rewrites its table in
docs/benchmarks.md.
"""

import time
import warnings
from functools import partial
from unittest import mock

import fastcxr as fx
from benchmarks.nih import generated, nih
from benchmarks.pages import markdown_table, rewrite
from benchmarks.races.studies import audit_of_a_small_study, many_models, many_subgroups
from fastcxr._runtime.jit import Kernel


def kernel_share(study, rounds=3):
    """The CPU seconds of `study(1)`, and the share of them in compiled code, in its best round."""
    inside = []

    def timed_call(kernel, *args, **kwargs):
        compiled = kernel.compiled_for(args)
        start = time.thread_time()
        result = compiled(*args, **kwargs)
        inside.append(time.thread_time() - start)
        return result

    def one_round():
        inside.clear()
        start = time.thread_time()
        study(1)
        seconds = time.thread_time() - start
        return seconds, sum(inside) / seconds

    study(1)  # loads the kernels
    with mock.patch.object(Kernel, "__call__", timed_call):
        return min(one_round() for _ in range(rounds))


def interval(metric, study, n_threads, *, by_patient=True):
    groups = study.patient if by_patient else None
    score = metric(study.truth, study.scores, n_threads=n_threads)
    return score.bootstrap(groups=groups, n_resamples=1000, rng=0, n_threads=n_threads)


def main():
    warnings.simplefilter("ignore")
    studies = {
        "377,110 x 14, AUROC by patient": partial(interval, fx.auroc, generated(377_110, 14)),
        "NIH, AUROC by patient": partial(interval, fx.auroc, nih()),
        "NIH, AUROC by image": partial(interval, fx.auroc, nih(), by_patient=False),
        "NIH, F1 by patient": partial(interval, partial(fx.f1, threshold=0.1), nih()),
        "NIH, 50 models": many_models().ours,
        "NIH, 40 subgroups": many_subgroups(gaps=False).ours,
        "500 x 5, AUROC": partial(interval, fx.auroc, generated(500, 5, 0.05), by_patient=False),
        "668 x 14, an audit": audit_of_a_small_study()[2],
    }
    rows = []
    for title, study in studies.items():
        seconds, share = kernel_share(study)
        rows.append([title, f"{seconds * 1000:.1f} ms", f"{share:.0%}"])
    table = markdown_table(["Study, with 1,000 resamples", "1 thread", "In kernels"], rows)
    print(table)
    rewrite("benchmarks.md", "kernel_share", table)


if __name__ == "__main__":
    main()
