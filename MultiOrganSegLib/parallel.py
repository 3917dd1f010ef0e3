"""A thread pool for kernels that release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from .errors import require

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Pool threads see the default, so work nested inside a task runs serially.
_threads: ContextVar[int] = ContextVar("threads", default=1)


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """Return the number of threads that the calling code may use."""
    return _threads.get()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Let the work inside use this many threads; None means every core."""
    require(count is None or count >= 1, f"threads must be 1 or more, not {count}")
    token = _threads.set(min(count or available_cores(), available_cores()))
    try:
        yield
    finally:
        _threads.reset(token)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(count)


def each(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Yield work(item) for every item, in order."""
    listed = list(items)
    if thread_count() == 1 or len(listed) < 2:
        return map(work, listed)
    return _pool(thread_count(), os.getpid()).map(work, listed)


def in_ranges(work: Callable[[int, int], object], length: int) -> None:
    """Call work(start, stop) on one share of range(length) for each thread."""
    shares = max(1, min(thread_count(), length))
    list(each(lambda i: work(length * i // shares, length * (i + 1) // shares), range(shares)))
