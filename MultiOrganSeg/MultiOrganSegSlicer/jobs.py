"""Work cut into short steps, so that a timer can drive it without freezing Slicer."""

import time
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from MultiOrganSegLib.progress import Progress, silent

Value = TypeVar("Value")
Steps = Generator[tuple[float, str] | None, None, Value]
"""Yields whenever it may be interrupted: its progress if that is new, or else None."""

POLL_SECONDS = 0.005


class Job(Generic[Value]):
    """Steps, and a check that raises if they must not go on. Nothing runs until it is advanced."""

    def __init__(self, steps: Steps[Value], check: Callable[[], None] = lambda: None) -> None:
        self._steps, self._check = steps, check
        self.value: Value

    def advance(self, progress: Progress = silent) -> bool:
        """Take one step, and tell whether the value is there. An error ends the job."""
        try:
            self._check()
            if news := next(self._steps):
                progress(*news)
        except StopIteration as end:
            self.value = end.value
            return True
        except BaseException:
            self.cancel()
            raise
        return False

    def cancel(self) -> None:
        self._steps.close()

    def wait(self, progress: Progress = silent) -> Value:
        """Block until the job is done. Progress may raise Cancelled."""
        while not self.advance(progress):
            time.sleep(POLL_SECONDS)
        return self.value
