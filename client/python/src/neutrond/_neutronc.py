"""Runs neutronc, which alone knows how to name and start the per-user daemon."""

import os
import shutil
import subprocess
from pathlib import Path

from neutrond._errors import OptionError, ServerError


def start_user_daemon() -> str:
    """Returns its address."""
    done = run("daemon", "start")
    if done.returncode != 0:
        cause = done.stderr.strip() or f"neutronc ended with {done.returncode}."
        raise ServerError(f"The per-user daemon did not start. {cause}")
    return done.stdout.strip()


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [_find(), *arguments]
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise ServerError(f"Cannot run {command[0]}: {error.strerror}.") from None


def _find() -> str:
    if folder := os.environ.get("NEUTROND_BIN_DIR"):
        if found := shutil.which("neutronc", path=os.path.expanduser(folder)):
            return found
        raise OptionError(f"NEUTROND_BIN_DIR is {folder}, which has no neutronc. Correct it or unset it.")
    # The wheel's own comes first, also in an environment that is not activated, or made by `pip --target`.
    for prefix in Path(__file__).parents[1:5]:
        if (prefix / "lib/neutrond").is_dir() and (found := shutil.which("neutronc", path=prefix / "bin")):
            return found
    if found := shutil.which("neutronc"):
        return found
    raise ServerError(
        "neutronc is not on PATH. It starts the per-user daemon, and checks board profiles. Set "
        "NEUTROND_SERVER to a running neutrond, or NEUTROND_BIN_DIR to the folder that holds neutronc."
    )
