"""Calls NXP's eIQ Neutron SDK once, with the settings of ExecuTorch's own backend.

It runs under the SDK's interpreter, so it needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import importlib.metadata
import sys
from pathlib import Path
from typing import Any

DISTRIBUTION = "eiq-neutron-sdk"
PACKAGE = "eiq_neutron_sdk"
N3_HARDWARE = 2


def identity() -> str:
    """The SDK's version and the digest of its list of files."""
    try:
        distribution = importlib.metadata.distribution(DISTRIBUTION)
    except importlib.metadata.PackageNotFoundError:
        sys.exit(f"{DISTRIBUTION} is not installed in this interpreter")
    record = distribution.read_text("RECORD")
    if record is None:
        sys.exit(f"{DISTRIBUTION} has no RECORD file; install it with pip")
    return f"{distribution.version} {hashlib.sha256(record.encode()).hexdigest()}"


def sdk_module(name: str) -> Any:
    """None if the SDK has no such module. One that is there and fails to load is an error."""
    package = importlib.import_module(PACKAGE)
    try:
        return getattr(package, name, None) or importlib.import_module(f"{PACKAGE}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{PACKAGE}.{name}":
            raise
        return None


def load_converter() -> tuple[Any, Any]:
    """The converter's module and its entry point, both of which were renamed in SDK 3.2.1."""
    for name, entry in (("neutron_compiler", "compileModel"), ("neutron_converter", "convertModel")):
        module = sdk_module(name)
        if module is not None:
            return module, getattr(module, entry)
    sys.exit(f"{PACKAGE} has neither neutron_compiler nor neutron_converter")


def probe(arguments: argparse.Namespace) -> None:
    converter, _ = load_converter()
    names = []
    for listed in sdk_module("neutron_library_utils").getNeutronTargets():
        target = converter.getNeutronTarget(listed.name)
        npu = getattr(target, "npu", target)
        if not npu.subsystem and int(npu.hwVersion) == N3_HARDWARE:
            names.append(listed.name)
    publish(arguments.output, "\n".join(names).encode())


def convert(arguments: argparse.Namespace) -> None:
    converter, run = load_converter()
    context = converter.CompilationContext()
    context.targetOpts = converter.getNeutronTarget(arguments.target)
    options = context.compilationOpts
    options.minNumOpsPerGraph = 1
    options.excludeGraphPasses = "HoistSliceAboveTranspose,MergeTranspose"
    options.fetchConstantsToSRAM = arguments.fetch_constants_to_sram
    options.dumpKernelSelectionCode = arguments.dump_kernel_selection_code
    if arguments.use_profiling:
        options.useProfiling = True
        options.verbose = True
        options.dumpAfterImport = "console"
        options.dumpAfterGenerate = "console"
        options.dumpMicrocode = True
    publish(arguments.output, bytes(run(list(arguments.model.read_bytes()), context)))


def merge(arguments: argparse.Namespace) -> None:
    importlib.import_module(PACKAGE).merge_kernel_selection_files(arguments.files, str(arguments.output))


def publish(path: Path, data: bytes) -> None:
    """Gives the file its name only once it is whole."""
    partial = path.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(path)


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identity", type=Path, help="write the SDK's identity to this file first")
    parser.add_argument("--output", type=Path, required=True)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("probe").set_defaults(run=probe)
    command = commands.add_parser("convert")
    command.set_defaults(run=convert)
    command.add_argument("model", type=Path)
    command.add_argument("--target", required=True)
    for flag in ("--fetch-constants-to-sram", "--dump-kernel-selection-code", "--use-profiling"):
        command.add_argument(flag, action="store_true")
    command = commands.add_parser("merge")
    command.set_defaults(run=merge)
    command.add_argument("files", nargs="+")

    arguments = parser.parse_args(words)
    if arguments.identity:
        publish(arguments.identity, identity().encode())
    arguments.run(arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
