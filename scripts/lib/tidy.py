"""Runs clang-tidy on each CMake target's sources, joined in one unit.

Most of clang-tidy's time goes into library headers, which a joined unit reads once. A unit that passed is
not checked again until its flags, the settings or a file that it includes change.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "neutrond/tidy")
CLANG, CLANG_TIDY = "clang++-19", "clang-tidy-19"


@dataclass
class Unit:
    target: str
    flags: tuple[str, ...]
    path: Path
    sources: list[Path] = field(default_factory=list)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def generate_sources(build: Path) -> None:
    """Configures again if need be, and runs protoc and flatc, without compiling anything."""
    output_of("ninja", "-C", build, "build.ninja")
    outputs = output_of("ninja", "-C", build, "-t", "targets", "rule", "CUSTOM_COMMAND").splitlines()
    if generated := [path for path in outputs if re.search(r"^[^/].*\.(h|inc)$", path)]:
        output_of("ninja", "-C", build, *generated)


def find_units(build: Path) -> list[Unit]:
    """One unit for each target, or several if its files have different flags. Skips generated code."""
    units: dict[tuple[str, tuple[str, ...]], Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        # CMake's own joined units lie in the build folder too, but only include our sources.
        if source.is_relative_to(build) and source.parent.name != "Unity":
            continue
        words = shlex.split(entry["command"])
        end = words.index("-o")
        target = re.findall(r"CMakeFiles/([^/]+)\.dir/", words[end + 1])[0]
        flags = (*words[1:end], "-Wno-unknown-warning-option")
        siblings = sum(name == target for name, _ in units)
        unit = Unit(target, flags, build / f"tidy/{target}-{siblings}.cpp")
        units.setdefault((target, flags), unit).sources.append(source)
    return list(units.values())


@cache
def file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@cache
def settings_digest() -> bytes:
    return output_of(CLANG_TIDY, "--version").encode() + file_digest(str(ROOT / ".clang-tidy"))


def fingerprint(unit: Unit) -> str:
    """Equal in every checkout, wherever it lies."""
    digest = hashlib.sha256(settings_digest())
    digest.update(" ".join(unit.flags).replace(str(ROOT), "").encode())
    rule = output_of(CLANG, *unit.flags, "-M", unit.path).replace("\\\n", " ")
    _object, _unit, *included = shlex.split(rule)
    for path in included:
        digest.update(file_digest(path))
    return digest.hexdigest()


def check(unit: Unit) -> bool:
    start = time.monotonic()
    unit.path.parent.mkdir(exist_ok=True)
    unit.path.write_text("".join(f'#include "{source}"\n' for source in unit.sources))
    stamp = PASSED / fingerprint(unit)
    if stamp.exists():
        print(f"{unit.target}: unchanged", flush=True)
        return True
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", str(unit.path), "--", *unit.flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    passed = result.returncode == 0
    if passed:
        PASSED.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    findings = "" if passed else f"\n{result.stdout}{result.stderr}"
    verdict = "ok" if passed else "FAILED"
    print(f"{unit.target}: {verdict} in {time.monotonic() - start:.0f} s{findings}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("targets", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    generate_sources(build)
    units = find_units(build)
    known = {unit.target for unit in units}
    if unknown := set(arguments.targets) - known:
        parser.error(f"no target {', '.join(sorted(unknown))}; there are {', '.join(sorted(known))}")
    chosen = [unit for unit in units if unit.target in (arguments.targets or known)]
    # The largest first, so that no core idles at the end.
    chosen.sort(key=lambda unit: -sum(source.stat().st_size for source in unit.sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(check, chosen))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
