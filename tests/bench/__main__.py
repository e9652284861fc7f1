"""Times neutrond beside ExecuTorch's own Neutron backend. NXP's converter runs on neither side.

It prints medians as Markdown, and exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.bench import tables
from tests.bench.from_pte import Timer
from tests.bench.networks import NETWORKS
from tests.bench.stacks import write_stack
from tests.bench.timing import Clock, Figures
from tests.harness import EXAMPLE_MODEL, ROOT

# Exporting takes minutes, so the models are kept. Delete the folder after changing a network.
MODELS = ROOT / "build/bench/models"
STACKS = {
    f"{kind}_{nodes}": (nodes, kind != "deep") for kind in ("deep", "deep_mixed") for nodes in (500, 5000)
}
EXAMPLE = "example"


def _in_own_process(job: str, network: str, folder: Path, *flags: str) -> None:
    command = [sys.executable, "-m", "tests.bench.from_python", job, network, str(folder), *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        sys.exit(f"{done.stderr}\n{job} failed on {network}")


def model_file(name: str) -> Path:
    if name == EXAMPLE:
        return EXAMPLE_MODEL
    path = MODELS / f"{name}.pte"
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        if name in STACKS:
            write_stack(path, *STACKS[name])
        else:
            _in_own_process("export", name, MODELS)
    return path


def time_from_python(side: str, network: str, clock: Clock, repeats: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        _in_own_process(side, network, Path(folder), f"--clock={clock}", f"--repeats={repeats}")
        return dict(json.loads(Path(folder, "figures.json").read_text()))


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
    parser.add_argument("--repeats", type=int, default=11, help="of what starts from a .pte")
    parser.add_argument(
        "--python-repeats", type=int, default=3, help="of upstream and of Python; 0 skips both"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - {*known, EXAMPLE}:
        parser.error(f"no network {', '.join(sorted(unknown))}")

    results: dict[str, Figures] = {}
    for name in arguments.networks or known:
        print(f"measuring {name}", file=sys.stderr)
        timer = Timer(model_file(name), arguments.clock, arguments.repeats)
        figures = results[name] = {"model": timer.model.stat().st_size, **timer.cold(), **timer.plan()}
        figures |= timer.analyze()
        if name not in STACKS:
            figures |= timer.hits()
        if name in NETWORKS and arguments.python_repeats:
            for side in ("neutrond", "upstream"):
                figures |= time_from_python(side, name, arguments.clock, arguments.python_repeats)

    print(f"Clock: {arguments.clock}. Machine: {describe_machine()}.")
    tables.print_figures(results)
    return 0 if tables.print_targets(results) else 1


if __name__ == "__main__":
    sys.exit(main())
