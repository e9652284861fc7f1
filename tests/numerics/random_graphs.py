"""Compiles random quantized graphs and checks the programs against PyTorch.

    python -m tests.numerics.random_graphs --count 5000

It prints each fault with its smallest graph, and exits with 1 if there is any.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

import torch

from tests.harness import Daemon
from tests.numerics.generator import generate
from tests.numerics.graph import Graph
from tests.numerics.shrink import shrink
from tests.numerics.workbench import Workbench


@dataclass
class Trial:
    fault: str = ""
    placements: Counter[str] = field(default_factory=Counter)
    npu_operators: Counter[str] = field(default_factory=Counter)


def describe(seed: int, complaint: str, graph: Graph, flags: list[str]) -> str:
    return f"seed {seed}: {complaint}\n# neutronc compile {' '.join(flags)}\n{graph.text()}"


def try_seed(workbench: Workbench, seed: int, shrinking: bool = True) -> Trial:
    def error_of(graph: Graph, flags: list[str]) -> Exception | None:
        try:
            workbench.check(graph, *flags)
        except Exception as error:
            return error
        return None

    graph, flags = generate(seed)
    try:
        compiled = workbench.check(graph, *flags)
    except Exception as error:
        kind = type(error)
        if shrinking:
            graph, flags = shrink((graph, flags), lambda *case: type(error_of(*case)) is kind)
        return Trial(describe(seed, f"{kind.__name__}: {error_of(graph, flags) or error}", graph, flags))
    placements = Counter(node["placement"] for node in compiled.report.get("nodes", []))
    return Trial("", placements, compiled.method.npu_operators)


def _silence_errors() -> None:
    """ExecuTorch logs every kernel that refuses a tensor. The exception holds the same text."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def run(seeds: range, shrinking: bool) -> int:
    """Returns the number of faults. The trials run in a child, because LiteRT aborts on some bad models."""
    total, faults, child = Trial(), 0, None
    with Daemon() as daemon, tempfile.TemporaryDirectory() as folder:
        workbench = Workbench(daemon.cli, Path(folder))
        for seed in seeds:
            child = child or ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _silence_errors)
            try:
                trial = child.submit(try_seed, workbench, seed, shrinking).result()
            except BrokenProcessPool:
                child, trial = None, Trial(describe(seed, "LiteRT aborted", *generate(seed)))
            if trial.fault:
                faults += 1
                print(trial.fault, flush=True)
            total.placements += trial.placements
            total.npu_operators += trial.npu_operators
            if seed % 500 == 499:
                print(f"{faults} faults up to seed {seed}", file=sys.stderr)
            if not daemon.alive:
                print(f"seed {seed}: the daemon died", flush=True)
                daemon.start()
    for counts in (total.placements, total.npu_operators):
        print(", ".join(f"{name} {count}" for name, count in counts.most_common()))
    print(f"{faults} faults in {len(seeds)} graphs")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--no-shrink", action="store_true", help="print failing graphs whole")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    return 1 if run(range(arguments.first, arguments.first + arguments.count), not arguments.no_shrink) else 0


if __name__ == "__main__":
    sys.exit(main())
