"""Clocks and medians."""

import resource
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

# On a busy machine only CPU time can be compared.
Clock = Literal["wall", "cpu"]


def now(clock: Clock, server_pid: int | None = None) -> float:
    """CPU time is that of this process, its finished children and the server, with all their threads."""
    if clock == "wall":
        return time.perf_counter()
    return time.process_time() + _finished_children() + (process_cpu(server_pid) if server_pid else 0)


def _finished_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process_cpu(pid: int) -> float:
    # Python has no clock_getcpuclockid. This is how Linux numbers the clock that it gives.
    return time.clock_gettime((~pid << 3) | 2)


@dataclass
class Stopwatch:
    """Adds up the time spent in its `with` statements."""

    clock: Clock
    server_pid: int | None = None
    seconds: float = 0

    def __enter__(self) -> Self:
        self.seconds -= now(self.clock, self.server_pid)
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += now(self.clock, self.server_pid)


Figures = dict[str, float]


def medians(runs: Iterable[Figures]) -> Figures:
    """Of each figure, over the runs that have it."""
    samples = defaultdict(list)
    for run in runs:
        for name, figure in run.items():
            samples[name].append(figure)
    return {name: statistics.median(figures) for name, figures in samples.items()}
