"""Telling the user how far long work has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

_STEPS = 1000
_is_showing = ContextVar("is_showing", default=False)


@contextmanager
def reporting(
    progress: Callable[[int, int], Any] | bool | None, title: str
) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work done since its last call.

    `progress` is a function(done, total), or whether to show a bar; None shows one on a terminal.
    Work within other work gets no bar of its own. More work than expected makes the total grow.
    """
    is_wanted = progress is True or (progress is None and sys.stderr and sys.stderr.isatty())
    with _bar(title) if is_wanted and not _is_showing.get() else nullcontext(progress) as show:
        done = 0.0

        def report(share: float) -> None:
            nonlocal done
            done += share
            if callable(show):
                show(int(done * _STEPS), (int(done - 1e-9) + 1) * _STEPS)

        yield report
        report(int(done - 1e-9) + 1 - done)


@contextmanager
def _bar(title: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, token = bar.add_task(title, total=None), _is_showing.set(True)
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        finally:
            _is_showing.reset(token)
