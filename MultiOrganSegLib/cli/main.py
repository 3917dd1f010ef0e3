"""Runs a command, and turns its failures into one line and an exit status."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence

from ..errors import Cancelled, InputError
from .arguments import build_parser


def _say(kind: str, message: object) -> None:
    for line in str(message).splitlines():
        print(f"multiorganseg: {kind}{line}", file=sys.stderr)


def run(arguments: Sequence[str]) -> int:
    """Return 0 for success, 2 for bad input and 1 for anything else."""
    try:
        options = build_parser().parse_args(arguments)
        from . import commands

        commands.limit_threads(getattr(options, "threads", None))
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning: ", message)
            getattr(commands, options.command)(options)
    except InputError as error:
        _say("", error)
        return 2
    except (KeyboardInterrupt, Cancelled):
        _say("", "cancelled")
        return 1
    except (OSError, MemoryError) as error:
        _say("", str(error) or "out of memory")
        return 1
    return 0


def _silence_native_errors() -> None:
    """Keep our messages, and drop what ITK's C libraries print about the same fault."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main() -> int:
    # Our own threads do the parallel work; idle BLAS threads would spin against them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Being told to stop unwinds like Ctrl-C, so that temporary files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _silence_native_errors()
    return run(sys.argv[1:])
