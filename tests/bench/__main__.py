"""Times neutrond beside ExecuTorch's own Neutron backend. NXP's converter runs on neither side.

It prints medians as Markdown, and exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import re
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

from tests.bench import tables
from tests.bench.from_pte import Timer
from tests.bench.networks import NETWORKS
from tests.bench.stacks import write_stack
from tests.bench.timing import Clock, Figures, medians
from tests.bench.workers import Worker, export
from tests.harness import EXAMPLE_MODEL, ROOT

# Exporting takes minutes, so the models are kept. Delete the folder after changing a network.
MODELS = ROOT / "build/bench/models"
STACKS = {
    f"{kind}_{nodes}": (nodes, kind != "deep") for kind in ("deep", "deep_mixed") for nodes in (500, 5000)
}
EXAMPLE = "example"


def model_file(name: str) -> Path:
    if name == EXAMPLE:
        return EXAMPLE_MODEL
    path = MODELS / f"{name}.pte"
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        if name in STACKS:
            write_stack(path, *STACKS[name])
        else:
            path.write_bytes(export(name))
    return path


def time_in_turns(network: str, timer: Timer, turns: int) -> Figures:
    """A machine's speed wanders, so our runs stand before and after each of upstream's."""
    with (
        Worker("neutrond", network, timer.clock) as ours,
        Worker("upstream", network, timer.clock) as upstream,
    ):
        ours.wait_until_ready()
        upstream.wait_until_ready()
        runs = [*timer.cold(), *timer.plan()]
        for _ in range(turns):
            runs += [ours.measure(), upstream.measure(), *timer.cold(), *timer.plan()]
    return medians(runs)


def time_stacks(names: list[str], clock: Clock, repeats: int) -> dict[str, Figures]:
    """In turns too, because the stacks are compared with one another."""
    timers = {name: Timer(model_file(name), clock, repeats=1) for name in names}
    runs: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(repeats):
        for name, timer in timers.items():
            runs[name] += [*timer.cold(), *timer.plan(), timer.analyze()]
    return {
        name: {"model": timer.model.stat().st_size} | medians(runs[name]) for name, timer in timers.items()
    }


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else os.uname().machine}; "
        f"load {os.getloadavg()[2]:.1f}; executorch {version('executorch')}; torch {version('torch')}"
    )


def main() -> int:
    known = [*NETWORKS, *STACKS]
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("networks", nargs="*", help=f"by default {', '.join(known)}; there is also {EXAMPLE}")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="use cpu on a busy machine")
    parser.add_argument("--repeats", type=int, default=11, help="of what starts from a .pte, in each turn")
    parser.add_argument(
        "--python-repeats", type=int, default=3, help="of upstream and of Python; 0 skips both"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - {*known, EXAMPLE}:
        parser.error(f"no network {', '.join(sorted(unknown))}")

    results: dict[str, Figures] = {}
    chosen = arguments.networks or known
    for name in (name for name in chosen if name not in STACKS):
        print(f"measuring {name}", file=sys.stderr)
        timer = Timer(model_file(name), arguments.clock, arguments.repeats)
        figures = results[name] = {"model": timer.model.stat().st_size}
        if name in NETWORKS and arguments.python_repeats:
            figures |= time_in_turns(name, timer, arguments.python_repeats)
        else:
            figures |= medians([*timer.cold(), *timer.plan()])
        figures |= timer.analyze() | timer.hits()
        figures["both_peaks"] = figures["daemon_peak"] + figures["client_peak"]
        figures["memory_bound"] = 5 * figures["model"] + 20 * tables.MB
    if stacks := [name for name in chosen if name in STACKS]:
        print("measuring the stacks", file=sys.stderr)
        results |= time_stacks(stacks, arguments.clock, arguments.repeats)

    print(f"Clock: {arguments.clock}. Machine: {describe_machine()}.")
    tables.print_figures(results)
    return 0 if tables.print_targets(results) else 1


if __name__ == "__main__":
    sys.exit(main())
