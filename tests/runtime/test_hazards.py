"""What goes wrong when Numba lives inside other people's programs, each in its own process."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

STUDY = """
import numpy as np, fastcxr as fx
rng = np.random.default_rng(0)
y, s = rng.integers(0, 2, (20_000, 4)), rng.random((20_000, 4))
def work(_=None):
    return fx.auroc(y, s, n_threads=2).bootstrap(n_resamples=256, rng=0, n_threads=2).low
"""

# One small kernel keeps the tests of the cache quick. Its helper lives in another file.
HELPER = "from fastcxr._runtime.jit import helper\n@helper\ndef scale(x):\n    return {} * x\n"
KERNEL = """
import numpy as np
from fastcxr._runtime.jit import kernel
from scaling import scale
@kernel()
def pick(values, position):
    return scale(values[position])
"""
PICK = "from picking import *; print(pick(np.arange(4, dtype='{}'), 3))"


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", code],
        env=os.environ | {"NUMBA_DISABLE_JIT": "0"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run(*parts, **environment):
    return finish(start("\n".join(map(textwrap.dedent, parts)), **environment))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "scaling.py").write_text(HELPER.format(2))
    (tmp_path / "picking.py").write_text(KERNEL)
    return {"PYTHONPATH": str(tmp_path), "FASTCXR_CACHE_DIR": str(tmp_path / "cache")}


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


def test_no_writable_folder(project, tmp_path):
    below_a_file = str(tmp_path / "picking.py" / "cache")
    assert run(PICK.format("i8"), **project | {"FASTCXR_CACHE_DIR": below_a_file}) == "6"


@posix
def test_a_full_disk_leaves_no_part_of_a_file(project, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert run(full, PICK.format("i8"), **project) == "6"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_the_cache_is_used_and_a_damaged_one_is_rebuilt(project, tmp_path):
    compiled = "import sys; print('fastcxr._runtime.simd_lowering' in sys.modules)"
    assert run(PICK.format("i8"), compiled, **project).split() == ["6", "True"]
    assert run(PICK.format("i8"), compiled, **project).split() == ["6", "False"]
    (path,) = (tmp_path / "cache").rglob("*.bin")
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        path.write_bytes(damaged)
        assert run(PICK.format("i8"), compiled, **project).split() == ["6", "True"]


def test_an_edited_helper_is_noticed(project, tmp_path):
    assert run(PICK.format("i8"), **project) == "6"
    (tmp_path / "scaling.py").write_text(HELPER.format(5))
    assert run(PICK.format("i8"), **project) == "15"


def test_eight_processes_compile_at_once(project):
    dtypes = ["i8", "f4", "f8", "i2"] * 2
    processes = [start(PICK.format(dtype), **project) for dtype in dtypes]
    assert [float(finish(process)) for process in processes] == [6] * 8
    assert run(*map(PICK.format, dtypes[:4]), **project).split() == ["6", "6.0", "6.0", "6"]


def test_bounds_checks_act_on_a_warm_cache(project):
    canary = """
    from picking import *
    from fastcxr._runtime.simd import load, store
    @kernel(writes="values")
    def shift(values):
        store(values, 0, load(values, 1, 4))
    for overrun in (lambda: pick(np.arange(9)[:4], 4), lambda: shift(np.arange(9)[:4])):
        try:
            overrun()
            print("missed")
        except IndexError:
            print("caught")
    """
    assert run(canary, **project, NUMBA_BOUNDSCHECK="0").split() == ["missed"] * 2
    assert run(canary, **project, NUMBA_BOUNDSCHECK="1").split() == ["caught"] * 2


def test_the_interpreter_gives_the_same_bits():
    code = """
    import numpy as np, fastcxr as fx
    rng = np.random.default_rng(0)
    y, s = rng.integers(-1, 2, (150, 2)), rng.random((150, 2)).round(2)
    for metric in (fx.auroc, fx.average_precision, fx.brier):
        print(metric(y, s).bootstrap(groups=np.arange(150) // 2, n_resamples=64, rng=0).to_json())
    """
    assert run(code, NUMBA_DISABLE_JIT="1") == run(code)


def test_importing_loads_only_numpy():
    code = """
    import sys, numpy
    before = set(sys.modules)
    import fastcxr
    loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
    print(sorted(loaded - sys.stdlib_module_names - {"numpy"}))
    """
    assert run(code) == "['fastcxr']"
