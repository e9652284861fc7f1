"""Board profiles. neutronc reads them and holds the rules, so that both take the same files."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neutrond import _neutronc
from neutrond._errors import GateError, OptionError
from neutrond._files import PathLike
from neutrond._result import Result

_GATE_FAILED = 3


def options_for(profile: PathLike, given: Mapping[str, Any]) -> Any:
    """The options of `compile` that the profile decides."""
    if given.get("executorch") or given.get("extra_kernels"):
        raise OptionError(
            "`board` describes the firmware, so leave out `executorch` and `extra_kernels`, and set the "
            "profile's `executorch` and `kernels`."
        )
    done = _neutronc.run("board", _argument(profile))
    if done.returncode != 0:
        raise OptionError(done.stderr.strip())
    settings = json.loads(done.stdout)
    # A request for another SDK goes through, and `check` then refuses its microcode.
    toolchain = given.get("toolchain")
    if toolchain in (None, "", "neutron"):
        toolchain = f"neutron@{settings['sdk'].partition('+')[0]}"
    pools = {"max_method_pool": settings["methodPoolBytes"], "max_temp_pool": settings["tempPoolBytes"]}
    for name, size in pools.items():
        # A budget that is no number is left for the gates to refuse.
        if (own := given.get(name)) is not None and not (isinstance(own, int | float) and own > size):
            pools[name] = own
    return pools | {
        "toolchain": toolchain,
        "executorch": settings["executorch"],
        "extra_kernels": settings["kernels"] or [],
    }


def check(profile: PathLike, result: Result) -> None:
    done = _inspect(profile, result.pte)
    if done.returncode == _GATE_FAILED:
        error = GateError(f"The program does not suit the board {profile}.\n{done.stdout}")
        error.report = result.report
        raise error


def mismatches(profile: PathLike, program: bytes) -> list[str]:
    """Each is a reason not to run the program on that firmware."""
    return list(json.loads(_inspect(profile, program, "--format=json").stdout)["board"]["mismatches"])


def _inspect(profile: PathLike, program: bytes, *flags: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory(prefix="neutrond-") as folder:
        path = Path(folder, "model.pte")
        path.write_bytes(program)
        done = _neutronc.run("inspect", *flags, "--board", _argument(profile), str(path))
    if done.returncode not in (0, _GATE_FAILED):
        raise OptionError(done.stderr.strip())
    return done


def _argument(profile: PathLike) -> str:
    """A name stays one, and no path looks like a flag or like no profile."""
    text = os.fspath(profile)
    return text if text[:1].isalnum() else os.path.abspath(text)
