"""A TEST DOUBLE of NXP's eiq_neutron_sdk package. Nothing that it writes runs on an NPU."""

from pathlib import Path

from ._behaviour import BEHAVIOUR, strike

if BEHAVIOUR.at_import:
    strike(BEHAVIOUR.at_import)


def merge_kernel_selection_files(paths: list[str], output: str) -> None:
    if BEHAVIOUR.at_merge:
        strike(BEHAVIOUR.at_merge)
    lines = {line for path in paths for line in Path(path).read_text().splitlines()}
    Path(output).write_text(f"// SDK double: merged {len(paths)} files\n" + "\n".join(sorted(lines)) + "\n")
