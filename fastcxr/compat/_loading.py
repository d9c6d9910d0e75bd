"""Leaving a patched script's first small calls to the host, until our kernels pay for loading.

Adapters that need kernels guess the host's time from the size of the input. No clock is read, so
a script hands over the same calls on every run.
"""

import sys

from fastcxr.compat._dispatch import Unusual

LOADING_SECONDS = 0.25  # Numba and a few cached kernels

_is_put_off = False
_seconds_left = LOADING_SECONDS


def put_off_loading() -> None:
    """For patching, which finds the host loaded. Who imports our functions gets them at once."""
    global _is_put_off
    _is_put_off = True


def loading_waits(is_host_loaded: bool = False) -> bool:
    return (_is_put_off or is_host_loaded) and _seconds_left > 0 and "numba" not in sys.modules


def check_worth_loading(host_seconds: float, *, is_host_loaded: bool = False) -> None:
    """Hand the call over while the host's time, this call's included, is less than loading's."""
    global _seconds_left
    if loading_waits(is_host_loaded):
        _seconds_left -= host_seconds
        if _seconds_left > 0:
            raise Unusual("too little work so far to pay for loading fastcxr's kernels")
