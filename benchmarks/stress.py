"""Inputs and conditions far beyond ordinary use, each checked against an oracle.

python -m benchmarks.stress [NAME...]
"""

import gc
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import fastcxr as fx
from benchmarks.nih import generated

ROOT = Path(__file__).parents[1]

# Every metric of the invariant suite, as one hash of its counts and replicates.
FINGERPRINT = """
import hashlib, warnings
from tests.invariants.test_invariants import CASES, build
warnings.simplefilter("ignore")
digest = hashlib.sha256()
for case in CASES[::STEP]:
    interval = build(case).bootstrap(n_resamples=128, rng=0)
    for array in (*interval.counts.values(), interval.per_label_replicates, interval.replicates):
        digest.update(array.tobytes())
print(digest.hexdigest())
"""


def fingerprint(prelude: str = "STEP = 1", **environment: str) -> bytes:
    command = [sys.executable, "-B", "-c", f"{prelude}\n{FINGERPRINT}"]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment)


def check_auroc(truth, scores, groups=None, n_resamples=128):
    """The estimate against scikit-learn, and a replicate against it on the same draws."""
    interval = fx.auroc(truth, scores).bootstrap(groups=groups, n_resamples=n_resamples, rng=0)
    assert_allclose(
        interval.per_label, metrics.roc_auc_score(truth, scores, average=None), atol=1e-12
    )
    drawn = []
    rows = np.arange(len(truth))
    fx.bootstrap(
        lambda values: drawn.append(values if len(drawn) < 2 else None) or values.sum(),
        rows,
        groups=groups,
        n_resamples=2,
        rng=0,
        method="percentile",
    )
    expected = metrics.roc_auc_score(truth[drawn[1], -1], scores[drawn[1], -1])
    assert_allclose(interval.per_label_replicates[0, -1], expected, atol=1e-12)
    return interval


def ten_times_mimic():
    check_auroc(*generated(3_771_100, 14))
    return "3,771,100 x 14"


def many_resamples():
    truth, scores, patient = generated(22_433, 14)
    interval = check_auroc(truth, scores, patient, 100_000)
    analytic = fx.delong(fx.auroc(truth, scores), groups=patient)
    assert_allclose(interval.per_label_standard_error, analytic.per_label_standard_error, rtol=0.03)
    return "100,000 resamples; standard errors within 3% of Obuchowski's"


def many_labels():
    check_auroc(*generated(10_000, 1537), n_resamples=1000)
    return "10,000 x 1,537"


def awkward_scores():
    truth, scores, _ = generated(377_110, 2)
    rising = np.sort(scores, axis=0)
    crowded = 1 + scores.astype(float) * 1e-12  # one bucket of the look-up table holds them all
    for awkward in (np.full_like(scores, 0.5), rising, rising[::-1], crowded):
        check_auroc(truth, awkward)
    return "all tied, sorted, reversed and crowded"


def one_huge_patient():
    truth, scores, patient = generated(377_110, 14)
    patient[::2] = 0
    check_auroc(truth, scores, patient)
    return "half of 377,110 rows"


def more_threads_than_cores():
    truth, scores, patient = generated(377_110, 73)
    one, many = (
        fx.auroc(truth, scores, n_threads=n).bootstrap(groups=patient, rng=0, n_threads=n)
        for n in (1, 64)
    )
    assert_array_equal(one.per_label_replicates, many.per_label_replicates)
    return "64 threads give the bits of one"


def generic_cpu():
    assert fingerprint(NUMBA_CPU_NAME="generic") == fingerprint()
    return "the same counts and replicates, bit for bit, in every metric"


def flat_memory():
    truth, scores, patient = generated(5000, 14, 0.02)
    resident = []
    for call in range(10_000):
        fx.auroc(truth, scores).bootstrap(groups=patient, n_resamples=128, rng=call)
        if call in (999, 9999):
            gc.collect()
            resident.append(psutil.Process().memory_info().rss / 1e6)
    assert resident[1] - resident[0] < 5, resident
    return f"{resident[1] - resident[0]:+.1f} MB from call 1,000 to call 10,000"


def full_disk():
    # A limit on file size makes writes fail part-way, as a full disk does, and needs no mount.
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); STEP = 1000"
    with tempfile.TemporaryDirectory() as cache:
        assert fingerprint(full, FASTCXR_CACHE_DIR=cache) == fingerprint("STEP = 1000")
        assert not [path for path in Path(cache).rglob("*") if path.is_file()]
    return "the same result, and no file left behind"


def run_properties(examples: int, *selection: str) -> int:
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "FASTCXR_EXAMPLES": str(examples)}
    command = [sys.executable, "-m", "pytest", "-m", "hypothesis", "--hypothesis-show-statistics"]
    done = subprocess.run(
        [*command, *selection], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout.partition("Hypothesis Statistics")[0]
    return sum(map(int, re.findall(r"(\d+) passing", done.stdout)))


def hypothesis_across_metrics():
    return f"{run_properties(1000, 'tests'):,} examples with bounds checks on"


def hypothesis_on_small_inputs():
    path = "tests/classification/test_small_inputs.py"
    return f"{run_properties(500_000, path):,} examples with bounds checks on"


CHECKS = [
    ten_times_mimic,
    many_resamples,
    many_labels,
    awkward_scores,
    one_huge_patient,
    more_threads_than_cores,
    generic_cpu,
    flat_memory,
    full_disk,
    hypothesis_across_metrics,
    hypothesis_on_small_inputs,
]


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore", fx.FastcxrWarning)
    checks = {check.__name__: check for check in CHECKS}
    if not set(names) <= set(checks):
        sys.exit(f"The checks are: {', '.join(checks)}")
    for name in names or checks:
        start = time.perf_counter()
        outcome = checks[name]()
        print(f"{name}: passed in {time.perf_counter() - start:.0f} s ({outcome})", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
