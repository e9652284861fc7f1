"""One line of progress, on a terminal only."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from neutrond._text import printable

# Takes the stage, the steps that are done, and the steps in all or 0.
Listener = Callable[[str, int, int], None]

_ERASE_LINE = "\r\x1b[K"


@contextmanager
def listener_for(progress: Listener | bool | None) -> Iterator[Listener]:
    if callable(progress):
        yield progress
        return
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if not progress:
        yield lambda stage, done, total: None
        return
    try:
        yield _show
    finally:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _show(stage: str, done: int, total: int) -> None:
    line = f"neutrond: {printable(stage)}" + (f" {done}/{total}" if total else "")
    print(_ERASE_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
