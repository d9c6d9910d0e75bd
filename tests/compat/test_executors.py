"""Work on executors equals local work bit for bit, and its data reaches each worker once."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import fastcxr as fx
from fastcxr._runtime.executors import map_executor
from tests.conftest import optional

RNG = np.random.default_rng(0)
TRUTH = RNG.random((2000, 3)) < 0.3
FIRST, SECOND = RNG.normal(TRUTH, size=(2, 2000, 3))
PATIENT = RNG.integers(700, size=2000)


@pytest.fixture(scope="module")
def client():
    distributed = optional("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


class Pickling(Executor):
    """Stands for an executor that we know nothing about, such as MPI's."""

    def submit(self, function, /, *args):
        function, args = pickle.loads(pickle.dumps((function, args)))
        future = Future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


@pytest.fixture(params=["pool", "client", "client's executor", "unknown"])
def remote(request):
    if request.param == "unknown":
        return Pickling()
    executor = request.getfixturevalue(request.param.partition("'")[0])
    return executor.get_executor() if "'" in request.param else executor


def replicates(**options):
    options = {"groups": PATIENT, "n_resamples": 1000, "rng": 0} | options
    first, second = fx.auroc(TRUTH, FIRST), fx.auroc(TRUTH, SECOND)
    return [first.bootstrap(**options).replicates, fx.compare(first, second, **options).replicates]


def test_resampling(remote):
    np.testing.assert_array_equal(replicates(executor=remote), replicates())


class Counted:
    """Shared data that remembers how often it was pickled, and each copy its own birth."""

    def __init__(self):
        self.times_pickled, self.birth = 0, (os.getpid(), time.monotonic_ns())

    def __reduce__(self):
        self.times_pickled += 1
        return Counted, ()


def birth_and_item(shared, item):
    time.sleep(0.02)
    return shared.birth, item


def test_each_worker_unpickles_the_data_once(remote):
    shared, items, steps = Counted(), [("key", [number]) for number in range(30)], []
    done = map_executor(birth_and_item, shared, items, remote, lambda *step: steps.append(step))
    births = {birth for birth, _ in done}
    assert [item for _, item in done] == items
    assert shared.times_pickled == 1
    assert len(births) == len({pid for pid, _ in births}) <= 2
    assert steps[-1] == (30, 30)


def size(shared, item):
    time.sleep(0.02)
    return len(shared), os.getpid()


def test_tasks_for_a_process_pool_do_not_carry_the_data(pool, monkeypatch, tmp_path):
    sent, submit = [], pool.submit
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(pool, "submit", lambda *job: sent.append(pickle.dumps(job)) or submit(*job))
    assert {n for n, _ in map_executor(size, bytes(10**6), range(8), pool)} == {10**6}
    assert max(map(len, sent)) < 1000
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert map_executor(size, bytes(10**6), range(2), pool)[0][0] == 10**6


@pytest.mark.filterwarnings("error:Sending large graph")
def test_dask_moves_the_data_once_uses_both_workers_and_frees_it(client):
    def received():
        logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
        return sum(transfer["total"] for log in logs.values() for transfer in log)

    before, megabytes = received(), np.random.default_rng(0).bytes(12 * 10**6)
    done = map_executor(size, megabytes, range(100), client)
    assert len({pid for _, pid in done}) == 2
    assert 1 <= (received() - before) / len(megabytes) < 1.1
    deadline = time.monotonic() + 30
    while any(client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def reciprocal(shared, item):
    return shared / item


def test_an_error_arrives_and_the_executor_still_works(remote):
    with pytest.raises(ZeroDivisionError):
        map_executor(reciprocal, 1, range(20), remote)
    assert map_executor(reciprocal, 8, [1, 2], remote) == [8, 4]


def test_only_threads_can_share_what_does_not_pickle(remote):
    shared = [threading.Lock()]
    with ThreadPoolExecutor(2) as threads:
        assert map_executor(size, shared, [0], threads) == [(1, os.getpid())]
    with pytest.raises(fx.InputError, match="n_threads="):
        map_executor(size, shared, [0], remote)


@pytest.mark.parametrize("executor", [4, "dask", ProcessPoolExecutor])
def test_not_an_executor(executor):
    with pytest.raises(fx.InputError, match="Dask Client"):
        replicates(executor=executor)


CAMS = RNG.random((600, 16, 16), np.float32)
BOXES = fx.Boxes(RNG.uniform(50, 500, (600, 4)), format="xywh")


def overlaps(cams, **options):
    """Boxes of components are slow enough to be cut into many tasks."""
    return fx.cam_overlap(BOXES, cams, image_size=(1024, 1024), protocol="wang", **options).iou


@pytest.fixture(params=["numpy", "memory-mapped", "dask", "zarr", "hdf5", "dask on zarr"])
def stack(request, tmp_path):
    if request.param == "numpy":
        yield CAMS
    elif request.param == "memory-mapped":
        np.save(tmp_path / "cams.npy", CAMS)
        yield np.load(tmp_path / "cams.npy", mmap_mode="r")
    elif request.param == "dask":
        yield optional("dask.array").from_array(CAMS / 2, (50, 8, 16)).map_blocks(lambda x: x * 2)
    elif request.param == "hdf5":
        h5py = optional("h5py")
        with h5py.File(tmp_path / "cams.h5", "w") as file:
            file.create_dataset("cams", data=CAMS, chunks=(50, 16, 16))
        with h5py.File(tmp_path / "cams.h5") as file:
            yield file["cams"]
    else:
        stored = optional("zarr").create_array(tmp_path / "cams", data=CAMS, chunks=(50, 16, 16))
        yield stored if request.param == "zarr" else optional("dask.array").from_zarr(stored)


@pytest.mark.parametrize("remote", ["pool", "client"], indirect=True)
def test_cam_stacks(stack, remote):
    np.testing.assert_array_equal(overlaps(stack, executor=remote), overlaps(CAMS))


def test_a_cam_stack_that_lives_on_the_cluster(client):
    with client.as_current(), optional("dask").config.set(scheduler=client):
        persisted = client.persist(optional("dask.array").from_array(CAMS, (100, 16, 16)) * 1)
        np.testing.assert_array_equal(overlaps(persisted, executor=client), overlaps(CAMS))


def killing(client, n_workers):
    """A progress callback that, at its first call, kills workers of our cluster."""
    client.wait_for_workers(2, timeout=120)
    doomed, calls = list(client.run(os.getpid).values())[:n_workers], []

    def progress(done, total):
        calls.append(done < total)
        while doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    return progress, calls


def test_resampling_survives_the_loss_of_every_worker(client):
    score, options = fx.auroc(TRUTH, FIRST), {"n_resamples": 64 * 200, "rng": 0}
    progress, calls = killing(client, 2)
    remote = score.bootstrap(executor=client, progress=progress, **options)
    assert calls[0]
    np.testing.assert_array_equal(remote.replicates, score.bootstrap(**options).replicates)


def test_a_cam_stack_survives_a_lost_worker(client):
    progress, calls = killing(client, 1)
    remote = overlaps(CAMS, executor=client, progress=progress)
    assert calls[0]
    np.testing.assert_array_equal(remote, overlaps(CAMS))
