"""Progress as plain lines, for when standard error is a file or a pipe."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from steadymax.progress import Advance

_QUIET_SECONDS = 0.7
_SECONDS_BETWEEN_LINES = 10.0
_announced: set[str] = set()
"""Work that comes in many short spells, as compiling does, is announced once."""


@contextmanager
def logged(description: str, total: float | None) -> Iterator[Advance]:
    start, done, finished = time.monotonic(), 0.0, threading.Event()

    def advance(amount: float) -> None:
        nonlocal done
        done += amount

    def report() -> None:
        wait = _SECONDS_BETWEEN_LINES if description in _announced else _QUIET_SECONDS
        while not finished.wait(wait):
            line = f"{description} ..."
            if total and 0 < done < total:
                left = (time.monotonic() - start) * (total - done) / done
                line += f" {done / total:.0%}, about {left:.0f} s left"
            click.echo(line, err=True)
            _announced.add(description)
            wait = _SECONDS_BETWEEN_LINES

    threading.Thread(target=report, daemon=True).start()
    try:
        yield advance
    finally:
        finished.set()
