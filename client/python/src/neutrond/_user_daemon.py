"""Reaches the per-user daemon through neutronc, which alone knows how to name and start it."""

import os
import shutil
import subprocess
from pathlib import Path

from neutrond._errors import OptionError, ServerError


def ensure_running() -> str:
    """Returns the daemon's address."""
    command = [_find_neutronc(), "daemon", "start"]
    environment = {name: value for name, value in os.environ.items() if name != "NEUTROND_SERVER"}
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise ServerError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip() or f"neutronc ended with {done.returncode}."
        raise ServerError(f"The per-user daemon did not start. {cause}")
    return os.fsdecode(done.stdout).strip()


def _find_neutronc() -> str:
    if folder := os.environ.get("NEUTROND_BIN_DIR"):
        if found := shutil.which("neutronc", path=folder):
            return found
        raise OptionError(f"NEUTROND_BIN_DIR is {folder}, which has no neutronc. Correct it or unset it.")
    if found := shutil.which("neutronc", path=Path(__file__).parent / "bin") or shutil.which("neutronc"):
        return found
    raise ServerError(
        "No server is named, and neutronc is not on PATH to start one. Set NEUTROND_SERVER to a running "
        "neutrond, or NEUTROND_BIN_DIR to the folder that holds neutronc and neutrond."
    )
