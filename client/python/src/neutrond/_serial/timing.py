"""The time of runs on a board."""

import statistics
from dataclasses import dataclass

from neutrond._text import counted
from neutrond.v1 import report_pb2

# The firmware counts cycles in 32 bits, at up to 325 MHz.
WRAP_SECONDS = 2**32 / 325e6


@dataclass(frozen=True, repr=False)
class Timing:
    """How long `execute()` took, without the serial line. Prints as a sentence, beside the estimate."""

    runs: tuple[float, ...]  # In seconds.
    estimate: report_pb2.TimeEstimate | None  # The report's, if the program came with one.

    @property
    def seconds(self) -> float:
        """The median."""
        return statistics.median(self.runs)

    def __repr__(self) -> str:
        text = f"{_duration(self.seconds)} measured on the board"
        if len(self.runs) > 1:
            spread = f"{_duration(min(self.runs))} to {_duration(max(self.runs))}"
            text += f" (the median of {counted(len(self.runs), 'run')}, {spread})"
        if max(self.runs) >= WRAP_SECONDS:
            text += ", by this machine's clock, because the board's counts only to 13 s"
        if self.estimate is None:
            return f"{text}."
        text += f"; {self.estimate.text} estimated."
        if self.seconds > self.estimate.high_seconds:
            return f"{text} The board is slower than the estimate's range."
        if self.seconds < self.estimate.low_seconds:
            return f"{text} The board is faster than the estimate's range."
        return text


def _duration(seconds: float) -> str:
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"
