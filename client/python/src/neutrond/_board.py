"""Board profiles. neutronc holds the rules, so only the SDK's name is read here."""

import os
import tempfile
import tomllib
from pathlib import Path

from neutrond import _neutronc
from neutrond._errors import GateError, OptionError
from neutrond._files import PathLike
from neutrond._result import Result

_GATE_FAILED = 3


def toolchain_for(profile: PathLike, requested: str | None) -> str:
    try:
        sdk = tomllib.loads(Path(profile).read_text("utf-8-sig"))["sdk"]
    except (OSError, ValueError, KeyError) as error:
        raise OptionError(f"Cannot read `sdk` from the board profile {profile}: {error}") from None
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
