"""Progress reports. A callback cancels the work by raising Cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done, from 0 to 1, and the name of the current step."""


def silent(fraction: float, step: str) -> None:
    """Ignore progress."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """Return a callback for a sub-task that spans start to stop of the whole."""
    return lambda fraction, step: progress(start + fraction * (stop - start), step)
