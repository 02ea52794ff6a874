"""Transient progress indicators for terminals and notebooks. A pipe receives no output."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.2

type FractionGetter = Callable[[], float | None]
"""Returns the completed fraction of the work, or None if it is unknown."""


def is_interactive() -> bool:
    """Return whether standard error is a terminal or a notebook."""
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


def _show_until(
    done: threading.Event, description: str, get_fraction: FractionGetter, delay: float
) -> None:
    if done.wait(delay):
        return
    from rich import console, progress

    def format_status() -> str:
        fraction = get_fraction()
        return f"{description}..." + ("" if fraction is None else f" {fraction:.0%}")

    error_console = console.Console(stderr=True)
    if error_console.is_jupyter:  # where Rich would need ipywidgets
        from IPython.display import display

        line = display({"text/plain": format_status()}, raw=True, display_id=True)
        while not done.wait(_REFRESH_SECONDS):
            line.update({"text/plain": format_status()}, raw=True)
        line.update({"text/plain": ""}, raw=True)
        return
    with progress.Progress(console=error_console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None if get_fraction() is None else 1)
        while not done.wait(_REFRESH_SECONDS):
            bar.update(task, completed=get_fraction())


@contextlib.contextmanager
def show_status(
    description: str,
    get_fraction: FractionGetter = lambda: None,
    *,
    show: bool = True,
    delay: float = _DELAY_SECONDS,
) -> Iterator[None]:
    """Show `description` while the block runs, once it has taken `delay` seconds."""
    if not (show and is_interactive()):
        yield
        return
    done = threading.Event()
    display_thread = threading.Thread(
        target=_show_until, args=(done, description, get_fraction, delay), daemon=True
    )
    display_thread.start()
    try:
        yield
    finally:
        done.set()
        display_thread.join()


def track_progress[T](steps: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `steps`, and show their progress once they have taken more than a second."""
    remaining, done_count, start_time = iter(steps), 0, time.monotonic()
    for step in remaining:
        yield step
        done_count += 1
        if time.monotonic() - start_time > _DELAY_SECONDS and done_count < total:
            with show_status(description, lambda: done_count / total, delay=0):  # noqa: B023
                for remaining_step in remaining:
                    yield remaining_step
                    done_count += 1
