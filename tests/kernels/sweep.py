"""Tries some 25,000 single calls, in both dim orders, through `compile` and ExecuTorch's runtime.

    python -m tests.kernels.sweep [PATTERN ...]

It prints each call that is neither right nor refused, and exits with 1 if there is one.
"""

import argparse
import fnmatch
import sys
from collections import Counter
from pathlib import Path

import torch

from tests.harness import Daemon
from tests.kernels import catalogue
from tests.kernels.judging import in_both_orders, judge
from tests.kernels.recording import record
from tests.kernels.variations import awkward_numbers, mixed_types, windows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="operators, such as 'avg_pool*'")
    parser.add_argument("--calls", type=Path, help="keeps PyTorch's samples from one run to the next")
    parser.add_argument("--executorch", default="", help="the release to compile for")
    parser.add_argument("--optimized", action="store_true", help="keep the kernels that `neutrond.run` has")
    given = parser.parse_args()
    torch.set_num_threads(1)

    if given.calls and given.calls.exists():
        calls = torch.load(given.calls, weights_only=False)
    else:
        calls = record()
        if given.calls:
            torch.save(calls, given.calls)
    calls = [*catalogue.kernels(), *catalogue.rewritten(), *calls, *windows(100)]
    calls += [*awkward_numbers(calls), *mixed_types(calls)]
    calls = [call for call in calls if any(fnmatch.fnmatch(call.op, pattern) for pattern in given.patterns)]
    with Daemon() as daemon:
        verdicts = judge(
            in_both_orders(calls), daemon.address, portable=not given.optimized, executorch=given.executorch
        )

    print(*verdicts.wrong, sep="\n")
    refused = Counter(call.op for call in verdicts.refused)
    print("refused:", ", ".join(f"{op} {count}" for op, count in sorted(refused.items())))
    print(f"{len(verdicts.right)} right, {len(verdicts.refused)} refused, {len(verdicts.wrong)} wrong")
    return int(bool(verdicts.wrong))


if __name__ == "__main__":
    sys.exit(main())
