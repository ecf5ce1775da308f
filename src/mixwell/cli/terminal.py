"""Summaries and JSON on standard output, and progress on standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from mixwell.files.atomic import atomic_write, is_standard_output
from mixwell.storage import dumps

Progress = Callable[[float, float | None], None]
_is_showing = False  # An activity within another is not shown.


def print_summary(summary: Any, stream: IO[str]) -> None:
    if not stream.isatty():
        print(summary, file=stream, flush=True)
        return
    from rich.console import Console

    Console(file=stream).print(summary)


def write_json(document: dict[str, Any], path: str) -> None:
    """In UTF-8, whatever the terminal's encoding."""
    content = dumps(document).encode()
    with atomic_write(path) as file:
        file.write(content)


@contextmanager
def working(activity: str, output: str | None = None) -> Iterator[Progress]:
    """Show the activity while it lasts, if a person is watching. Yields function(done, total).

    Nothing is shown while an `output` is written that may end up on the same screen.
    """
    global _is_showing
    is_crowded = is_standard_output(output) and not os.path.isfile("/dev/stdout")
    if _is_showing or is_crowded or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn(activity),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(activity, total=None)
        _is_showing = True
        try:
            yield lambda done, total: display.update(task, completed=done, total=total)
        finally:
            _is_showing = False
