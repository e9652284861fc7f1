"""Builds C++ for the installed ExecuTorch, whose C++ interface changes with each release."""

import hashlib
import importlib.metadata
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from neutrond._errors import RunError


def delegate_library(bindings: Path) -> Path:
    return library_for(Path(__file__).with_name("delegate.cpp"), bindings)


def library_for(source: Path, bindings: Path) -> Path:
    """`bindings` is ExecuTorch's extension module. Linking to it finds the registries that it uses."""
    include = bindings.parents[2] / "include"
    flags = [
        *("-std=c++20", "-O1", "-shared", "-fPIC", "-DC10_USING_CUSTOM_GENERATED_MACROS"),
        *("-isystem", str(include), "-isystem", str(include / "executorch/runtime/core/portable_type/c10")),
        *_link_flags(bindings),
    ]
    identity = repr((source.read_bytes(), flags, importlib.metadata.version("executorch")))
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "neutrond" / "delegates"
    library = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.so"
    if library.exists():
        return library
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / library.name
            _compile([str(source), "-o", str(draft), *flags])
            draft.replace(library)
    except OSError as error:
        raise RunError(f"Cannot write to {folder}: {error.strerror}. Set XDG_CACHE_HOME.") from None
    return library


def _link_flags(bindings: Path) -> list[str]:
    if sys.platform == "darwin":
        return ["-undefined", "dynamic_lookup"]
    return ["-Wl,--no-as-needed", str(bindings), "-Xlinker", "-rpath", "-Xlinker", str(bindings.parent)]


def _compile(arguments: list[str]) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    try:
        done = subprocess.run(
            [*compiler, *arguments], capture_output=True, text=True, errors="replace", check=False
        )
    except OSError:
        raise RunError(
            f"The first run builds a small ExecuTorch delegate, but there is no C++ compiler {compiler[0]}. "
            "Install g++, or set CXX."
        ) from None
    if done.returncode != 0:
        raise RunError(f"{compiler[0]} could not build the ExecuTorch delegate:\n{done.stderr[-4000:]}")
