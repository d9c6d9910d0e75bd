"""scikit-learn's own metric tests, run where they are installed, against the patched functions.

    python -m tests.compat.sklearn_suite [pytest options]

It fails if a test does, or if too few calls took the fast path for a pass to mean anything.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn

import fastcxr
from fastcxr.compat import sklearn as ours

FILES = ("test_ranking.py", "test_classification.py", "test_common.py", "test_score_objects.py")

# Tests left out, by name, each with its reason.
EXCLUDED = {
    "test_scoring_is_not_metric": (
        "check_scoring spots a metric passed in place of a scorer by its __module__, and ours "
        "keep their own so that they pickle."
    ),
}

# Many of the suite's calls are meant to warn or raise, and those belong to scikit-learn.
LEAST_FAST_SHARE = 0.6
LEAST_FAST_SHARE_OF_EACH = 0.4


class Selection:
    def __init__(self):
        self.left_out = Counter()

    def pytest_collection_modifyitems(self, config, items):
        dropped = [item for item in items if item.originalname in EXCLUDED]
        self.left_out.update(item.originalname for item in dropped)
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if item.originalname not in EXCLUDED]


def shortfalls(report):
    """What, in a report of calls, shows that the fast path was barely used."""
    share = report.n_fast / max(report.n_fast + report.n_fallbacks, 1)
    if share < LEAST_FAST_SHARE:
        yield f"Only {share:.0%} of all calls were fast; {LEAST_FAST_SHARE:.0%} must be."
    for name in ours.__all__:
        fast = report.fast.get(name, 0)
        calls = fast + sum(n for (function, _), n in report.fallbacks.items() if function == name)
        if fast < LEAST_FAST_SHARE_OF_EACH * max(calls, 1):
            yield f"Only {fast} of {calls} calls to {name} were fast."


def main(options):
    sys.dont_write_bytecode = True
    folder = Path(sklearn.__file__).parent / "metrics" / "tests"
    fastcxr.patch_sklearn()
    selection = Selection()
    # An empty configuration keeps this project's pytest settings out of it.
    fixed = ["-q", "-c", os.devnull, f"--rootdir={folder}", f"--confcutdir={folder.parents[1]}"]
    fixed += ["-p", "no:cacheprovider", "--disable-warnings"]
    status = pytest.main([*fixed, *options, *(str(folder / name) for name in FILES)], [selection])
    print(f"Excluded from scikit-learn {sklearn.__version__}'s tests:")
    for name, reason in EXCLUDED.items():
        print(f"  {name} ({selection.left_out[name]} cases): {reason}")
    report = fastcxr.sklearn_report()
    problems = list(shortfalls(report))
    print(report, *problems, sep="\n")
    return int(status) or bool(problems)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
