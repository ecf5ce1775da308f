"""Telling the user how far long work has come."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

_STEPS = 1000


@contextlib.contextmanager
def reporting(
    progress: Callable[[int, int], Any] | bool | None, title: str
) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work done since its last call.

    `progress` is a function(done, total), or whether to show a bar; None shows one on a terminal.
    More work than expected makes the total grow.
    """
    with contextlib.ExitStack() as stack:
        if progress is True or (progress is None and sys.stderr and sys.stderr.isatty()):
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(
                Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            )
            task = bar.add_task(title, total=_STEPS)
            progress = lambda done, total: bar.update(task, completed=done, total=total)  # noqa: E731
        done = 0.0

        def report(share: float) -> None:
            nonlocal done
            done += share
            if callable(progress):
                progress(int(done * _STEPS), (int(done - 1e-9) + 1) * _STEPS)

        yield report
        report(int(done - 1e-9) + 1 - done)
