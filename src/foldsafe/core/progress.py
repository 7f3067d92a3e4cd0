"""Progress bars with time remaining. They go to standard error, and leave one line each in a log."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

# Users' names stay text: no markup, emoji codes or highlighting.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)
showing: ContextVar[bool] = ContextVar("showing", default=False)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each number of items finished. A bar within another is not shown."""
    columns = (
        TextColumn("{task.description:<34}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    outer = showing.get()
    with Progress(*columns, console=console, disable=outer or total == 0, speed_estimate_period=300) as bar:
        task = bar.add_task(description, total=total)
        showing.set(outer or total > 0)
        try:
            yield lambda done: bar.advance(task, done)
        finally:
            showing.set(outer)


def tracked(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
