"""Running tasks on our own threads."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fastcxr._runtime.errors import InputError, check_integer
from fastcxr._runtime.types import Progress

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024

# Waking a thread costs about as much as this many simple operations on array elements.
_ELEMENTS_PER_THREAD = 30_000
_SHARED_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "SLURM_CPUS_PER_TASK")


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="fastcxr")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # the parent's threads are gone


@functools.cache
def _usable_cpus() -> int:
    """With a container's quota, which the operating system's own count leaves out."""
    import joblib

    return int(joblib.cpu_count())


def default_thread_count() -> int:
    """The smallest of the limits that are set. Our own variable replaces the shared ones."""
    if ours := os.environ.get("FASTCXR_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise InputError(f"FASTCXR_NUM_THREADS is {ours!r}. Set it to 1 or more, or unset it.")
        return min(_usable_cpus(), int(ours))
    # OpenMP allows a list.
    counts = (os.environ.get(name, "").split(",")[0].strip() for name in _SHARED_VARIABLES)
    return min([_usable_cpus(), *(int(n) for n in counts if n.isdecimal() and int(n))])


def thread_count(n_threads: int | None = None, *, elements: int | None = None) -> int:
    """How many threads to use; fewer for a job that touches few `elements`."""
    if n_threads is not None:
        n_threads = check_integer("n_threads", n_threads, 1, MAX_THREADS)
    useful = MAX_THREADS if elements is None else elements // _ELEMENTS_PER_THREAD
    return 1 if useful <= 1 else min(useful, n_threads or default_thread_count())


def per_thread(make: Callable[[], R]) -> Callable[[], R]:
    """A function that gives each thread its own result of `make`, such as scratch space."""
    storage = threading.local()

    def get() -> R:
        if not hasattr(storage, "made"):
            storage.made = make()
        made: R = storage.made
        return made

    return get


def slices(length: int, parts: int) -> list[slice]:
    """Cut range(length) into at most `parts` slices of nearly equal size."""
    parts = min(parts, length)
    if parts <= 1:
        return [slice(0, length)]
    edges = [length * part // parts for part in range(parts + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


@contextlib.contextmanager
def meanwhile(task: Callable[[], None], threads: int) -> Iterator[None]:
    """Run `task` on another thread during the block; if there is none, after the block."""
    worker = None
    with contextlib.suppress(RuntimeError):  # at interpreter exit, or out of threads
        worker = _pool.submit(task) if threads > 1 else None
    try:
        yield
    finally:
        if worker is None or worker.cancel():
            task()
        else:
            worker.result()


def map_threads(
    task: Callable[[T], R], items: Sequence[T], threads: int, progress: Progress | None = None
) -> list[R]:
    """`[task(item) for item in items]`, on `threads` threads of which the caller's is one.

    Keep a task under about 50 ms: Ctrl-C and `progress` act between tasks. If tasks fail, the
    error of the earliest item is raised, as on one thread.
    """
    if progress is None and min(threads, len(items)) <= 1:
        return [task(item) for item in items]
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}
    pending = iter(range(len(items)))

    def work(report: Progress | None = None) -> None:
        for index in pending:
            try:
                results[index] = task(items[index])
            except Exception as error:
                errors[index] = error
                list(pending)
            if report and len(results) < len(items):
                report(len(results), len(items))

    workers: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # at interpreter exit, or out of threads
            for _ in range(min(threads, len(items)) - 1):
                workers.append(_pool.submit(work))
        work(progress)
    finally:
        list(pending)  # leaves nothing for the other threads to start
    for worker in workers:
        if not worker.cancel():
            worker.result()
    if errors:
        raise errors[min(errors)]
    if progress:
        progress(len(items), len(items))
    return [results[index] for index in range(len(items))]
