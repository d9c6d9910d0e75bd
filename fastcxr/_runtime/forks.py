"""Making a fork wait for a safe moment.

A forked child has only the thread that forked, so a lock that another thread held stays held for
ever. Our calls take three kinds: LLVM's, while a kernel loads; a module's, during a lazy import,
NumPy's own included; and on Python 3.11 that of a `cached_property`, which all instances share.
"""

import functools
import logging  # noqa: F401  (see the end of this file)
import os
import sys
import threading
import time
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CACHED_PROPERTY = functools.cached_property.__get__.__code__
_PATIENCE_SECONDS = 30  # the other thread may be waiting for the one that forks

KERNEL_LOADING = threading.RLock()

_process_using_polars: int | None = None


def claim_polars() -> None:
    """Call before Polars works. A forked child lacks its threads, and would wait for ever."""
    global _process_using_polars
    if _process_using_polars not in (None, os.getpid()):
        raise RuntimeError(
            "This process was forked from one that had read files with fastcxr, and the reader's "
            "threads do not survive a fork. Use multiprocessing.get_context('spawn'), or read the "
            "files in the parent and pass the arrays."
        )
    _process_using_polars = os.getpid()


def _holds_a_lock(frame: FrameType | None) -> bool:
    """Whether this stack is in an import or a cached property that one of our calls began."""
    locked = False
    while frame is not None:
        code = frame.f_code
        if locked and code.co_filename.startswith(_PACKAGE):
            return True
        locked |= code.co_filename.startswith("<frozen importlib") or code is _CACHED_PROPERTY
        frame = frame.f_back
    return False


def _wait_for_other_threads() -> None:
    KERNEL_LOADING.acquire()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        if not any(map(_holds_a_lock, stacks.values())):
            return
        KERNEL_LOADING.release()  # a cached property may need a kernel
        time.sleep(0.001)
        KERNEL_LOADING.acquire()


# Later handlers run first, and Numba logs: `logging` must not take its lock while a fork waits.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads,
        after_in_parent=KERNEL_LOADING.release,
        after_in_child=KERNEL_LOADING._at_fork_reinit,  # type: ignore[attr-defined]
    )
