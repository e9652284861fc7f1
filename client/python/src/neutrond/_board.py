"""Board profiles. neutronc reads them and holds the rules, so that both take the same files."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from neutrond import _neutronc
from neutrond._errors import GateError, OptionError
from neutrond._files import PathLike
from neutrond._result import Result

_GATE_FAILED = 3


def _read(profile: PathLike) -> dict[str, Any]:
    done = _neutronc.run("board", os.path.abspath(profile))
    if done.returncode != 0:
        raise OptionError(done.stderr.strip())
    settings: dict[str, Any] = json.loads(done.stdout)
    return settings


def firmware_options(profile: PathLike) -> dict[str, Any]:
    """What the profile says of the firmware's CPU kernels, as options of `compile`."""
    settings = _read(profile)
    return {"executorch": settings["executorch"], "extra_kernels": settings["kernels"] or []}


def toolchain_for(profile: PathLike, requested: str | None) -> str:
    sdk = _read(profile)["sdk"]
    # A request for another SDK goes through, and `check` then refuses its microcode.
    return f"neutron@{sdk.partition('+')[0]}" if requested in (None, "", "neutron") else str(requested)


def check(profile: PathLike, result: Result) -> None:
    with tempfile.TemporaryDirectory(prefix="neutrond-") as folder:
        result.save(Path(folder, "model.pte"))
        done = _neutronc.run("inspect", "--board", os.path.abspath(profile), str(Path(folder, "model.pte")))
    if done.returncode == _GATE_FAILED:
        error = GateError(f"The program does not suit the board {profile}.\n{done.stdout}")
        error.report = result.report
        raise error
    if done.returncode != 0:
        raise OptionError(done.stderr.strip())
