"""Board profiles. neutronc holds the rules, so only the SDK's name is read here."""

import os
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from neutrond import _neutronc
from neutrond._errors import GateError, OptionError
from neutrond._files import PathLike
from neutrond._result import Result

_GATE_FAILED = 3


def _read(profile: PathLike) -> dict[str, Any]:
    try:
        settings = tomllib.loads(Path(profile).read_text("utf-8-sig"))
        return {"kernels": []} | settings | {key: settings[key] for key in ("sdk", "executorch")}
    except (OSError, ValueError, KeyError) as error:
        raise OptionError(f"Cannot read the board profile {profile}: {error}") from None


def firmware_options(profile: PathLike) -> dict[str, Any]:
    """What the profile says of the firmware's CPU kernels, as options of `compile`."""
    settings = _read(profile)
    return {"executorch": settings["executorch"], "extra_kernels": settings["kernels"]}


def toolchain_for(profile: PathLike, requested: str | None) -> str:
    sdk = _read(profile)["sdk"]
    # A request for another SDK goes through, and `check` then refuses its microcode.
    return f"neutron@{str(sdk).partition('+')[0]}" if requested in (None, "", "neutron") else str(requested)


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
