"""Messages and progress, on standard error."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fastcxr._runtime.types import Progress

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_BAR_AFTER = 0.5  # seconds
_LINE_EVERY = 10.0


def say(message: str) -> None:
    """Names from files cannot steer the terminal: control characters are shown as escapes."""
    print(_CONTROL.sub(lambda found: repr(found[0])[1:-1], message), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str) -> Iterator[Progress]:
    """A callback that stays silent for quick work: a bar on a terminal, and lines in a log."""
    shown = time.monotonic()
    bar: Progress | None = None

    def report(done: int, total: int) -> None:
        nonlocal bar, shown
        waited = time.monotonic() - shown
        if bar is None and sys.stderr.isatty() and waited > _BAR_AFTER:
            bar = _start_bar(title, stack)
        if bar is not None:
            bar(done, total)
        elif waited > _LINE_EVERY:
            shown = time.monotonic()
            say(f"{title}: {done:,} of {total:,}")

    with ExitStack() as stack:
        yield report


def _start_bar(title: str, stack: ExitStack) -> Progress:
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = stack.enter_context(display).add_task(_CONTROL.sub(" ", title))
    return lambda done, total: display.update(task, completed=done, total=total)
