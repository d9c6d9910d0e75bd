"""What goes wrong when Numba lives inside other people's programs, each in its own process."""

import signal
import textwrap

import numpy as np
import pytest

from tests.runtime.processes import finish, posix, run, start

STUDY = """
import numpy as np, fastcxr as fx
rng = np.random.default_rng(0)
y, s = rng.integers(0, 2, (20_000, 4)), rng.random((20_000, 4))
def work(_=None):
    return fx.auroc(y, s, n_threads=2).bootstrap(n_resamples=256, rng=0, n_threads=2).low
"""


@posix
def test_fork_after_use():
    code = """
    import multiprocessing
    expected = work()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(work, range(4)) == [expected] * 4)
    """
    assert run(STUDY, code) == "True"


@posix
def test_fork_during_compilation(project):
    code = """
    import multiprocessing, sys, threading, time
    from picking import *
    threading.Thread(target=lambda: pick(np.arange(4.0), 3)).start()
    while "numba" not in sys.modules:
        time.sleep(0.001)
    child = multiprocessing.get_context("fork").Process(target=lambda: print(pick(np.arange(4), 3)))
    child.start()
    child.join()
    """
    assert run(code, **project) == "6"


def test_eight_threads_at_once_and_the_host_is_left_alone():
    code = """
    import multiprocessing
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(8) as pool:
        print(set(pool.map(work, range(32))) == {work()})
    print(multiprocessing.get_start_method(allow_none=True))
    """
    assert run(STUDY, code).split() == ["True", "None"]


@posix
def test_ctrl_c_stops_the_work_and_leaves_the_library_usable():
    code = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    expected, done = work(), []
    def progress(n, total):
        if not done:
            done.append(n)
            print("started", flush=True)
        done.append(n)
    try:
        fx.auroc(y, s).bootstrap(n_resamples=10_000_000, n_threads=2, progress=progress)
    except KeyboardInterrupt:
        print(done[-1] < 1_000_000, work() == expected)
    """
    process = start(STUDY + textwrap.dedent(code))
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert finish(process) == "True True"


def test_the_interpreter_gives_the_same_bits():
    code = """
    import numpy as np, fastcxr as fx
    rng = np.random.default_rng(0)
    y, s = rng.integers(-1, 2, (150, 2)), rng.random((150, 2)).round(2)
    for metric in (fx.auroc, fx.average_precision, fx.brier):
        ci = metric(y, s).bootstrap(groups=np.arange(150) // 2, n_resamples=64, rng=0)
        print(ci.with_options(method="bca").to_json(), ci.per_label_replicates.tolist())
        print(f"{ci.low:.10f} {ci.high:.10f}")  # Python's lgamma and C's differ in the last bits
    """
    interpreted = {"NUMBA_DISABLE_JIT": "1"}
    if np.__version__.startswith("1."):
        with pytest.raises(AssertionError, match="NPY_PROMOTION_STATE"):
            run(code, **interpreted)
        interpreted["NPY_PROMOTION_STATE"] = "weak"
    assert run(code, **interpreted) == run(code)


def test_importing_loads_only_numpy():
    code = """
    import sys, numpy
    before = set(sys.modules)
    import fastcxr
    loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
    print(sorted(loaded - sys.stdlib_module_names - {"numpy"}))
    """
    assert run(code) == "['fastcxr']"
