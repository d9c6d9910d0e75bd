import threading

import pytest

import fastcxr as fx
from fastcxr._runtime import threads
from fastcxr._runtime.files import atomic_writer
from fastcxr._runtime.threads import map_threads, thread_count


def test_tasks_run_on_several_threads_and_keep_their_order():
    meeting = threading.Barrier(4, timeout=60)
    assert map_threads(lambda item: (meeting.wait(), item)[1], range(8), 4) == list(range(8))


def test_the_earliest_error_is_raised():
    def task(item):
        if item >= 5:
            raise ValueError(item)

    with pytest.raises(ValueError, match=r"^5$"):
        map_threads(task, range(100), 4)


SHARED_VARIABLES = ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "SLURM_CPUS_PER_TASK"]


@pytest.fixture
def eight_cpus(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cpus", lambda: 8)
    for name in ("FASTCXR_NUM_THREADS", *SHARED_VARIABLES):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("name", SHARED_VARIABLES)
def test_the_smallest_limit_is_the_default(eight_cpus, monkeypatch, name):
    for unusable in ("", "0", "many"):
        monkeypatch.setenv(name, unusable)
        assert thread_count() == 8
    for other in SHARED_VARIABLES:
        monkeypatch.setenv(other, "3,1" if other == name else "5")
    assert thread_count() == 3
    monkeypatch.setattr(threads, "_usable_cpus", lambda: 2)
    assert thread_count() == 2


def test_our_variable_overrides_the_others_and_a_call_overrides_it(eight_cpus, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("FASTCXR_NUM_THREADS", "64")
    assert (thread_count(), thread_count(20), thread_count(20, elements=100)) == (8, 20, 1)
    monkeypatch.setenv("FASTCXR_NUM_THREADS", "many")
    with pytest.raises(fx.InputError, match="FASTCXR_NUM_THREADS"):
        thread_count()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
