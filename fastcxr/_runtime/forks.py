"""Keeping a forked child from waiting for ever.

It has only the thread that forked, so a lock that another thread held stays held. A fork
therefore waits while a kernel loads, which can take seconds.
"""

import logging  # noqa: F401  (see the end of this file)
import os
import threading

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


# Later handlers run first, and Numba logs: `logging` must not take its lock while a fork waits.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=KERNEL_LOADING.acquire,
        after_in_parent=KERNEL_LOADING.release,
        after_in_child=KERNEL_LOADING._at_fork_reinit,  # type: ignore[attr-defined]
    )
