"""scikit-build-core's build backend, after making sure of the libraries that the daemon needs.

`pip install` must not ask for root or change the system. So where Debian's packages are missing, they are
downloaded with the host's apt sources and unpacked in the build folder.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

# Optional, or brought by scikit-build-core, or only for tests.
NOT_NEEDED = {
    "ccache",
    "cmake",
    "g++",
    "libgmock-dev",
    "libgtest-dev",
    "mold",
    "ninja-build",
}
# What belongs to the host's own compiler.
TOOLCHAIN = re.compile(r"(libc6|libc-dev|libcrypt|libgcc|libstdc\+\+|linux-libc|gcc-).*")
CLIENT_ONLY = "To install only the client of a named server, set NEUTROND_CLIENT_ONLY=1."


def build_wheel(*arguments: Any, **named: Any) -> Any:
    provide_libraries()
    return build.build_wheel(*arguments, **named)


def build_editable(*arguments: Any, **named: Any) -> Any:
    provide_libraries()
    return build.build_editable(*arguments, **named)


def provide_libraries() -> None:
    client_only = os.environ.get("NEUTROND_CLIENT_ONLY", "").lower() in {"1", "on", "t", "true", "y", "yes"}
    if client_only or sys.platform != "linux":
        return
    if not os.environ.get("CXX") and not shutil.which("g++"):
        sys.exit(f"Building neutrond needs g++ 12 or later. Install it, or a wheel. {CLIENT_ONLY}")
    if not shutil.which("apt-get"):
        return  # CMake names whatever is missing.

    packages = sorted(set(output_of("bash", "scripts/setup", "--list", "build").split()) - NOT_NEEDED)
    if set(packages) <= installed_packages():
        prepend("CMAKE_PREFIX_PATH", Path("/usr"))  # Before a conda environment's protoc.
        return
    folder = Path("build/wheel-libraries").resolve()
    try:
        unpack(packages, folder)
    except subprocess.CalledProcessError:
        sys.exit(f"Cannot download what neutrond is built with. Install {' '.join(packages)}. {CLIENT_ONLY}")
    build_against(folder / "root")


def installed_packages() -> set[str]:
    listing = output_of("dpkg-query", "--show", "--showformat", "${Package} ${db:Status-Status}\n")
    return {line.split()[0] for line in listing.splitlines() if line.endswith(" installed")}


def unpack(packages: list[str], folder: Path) -> None:
    """Takes all their dependencies too, since a library's CMake files expect one prefix."""
    done = folder / "packages"
    if done.exists() and done.read_text().split() == packages:
        return
    print(f"Unpacking {' '.join(packages)} into {folder}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    for part in ("lists/partial", "cache/archives/partial"):
        (folder / part).mkdir(parents=True)
    settings = {
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": os.devnull,
        "Dir::State::extended_states": os.devnull,
        "Dir::Cache": folder / "cache",
        "Dir::Etc::Parts": configuration_without_hooks(folder),
        "Debug::NoLocking": "true",
    }
    (folder / "apt.conf").write_text("".join(f'{key} "{value}";\n' for key, value in settings.items()))
    environment = os.environ | {"APT_CONFIG": str(folder / "apt.conf")}
    for command in (["update"], ["install", "--download-only", "--no-install-recommends", *packages]):
        subprocess.run(["apt-get", "-qq", *command], env=environment, check=True)
    for archive in (folder / "cache/archives").glob("*.deb"):
        if not TOOLCHAIN.fullmatch(archive.name):
            subprocess.run(["dpkg-deb", "--extract", archive, folder / "root"], check=True)
    done.write_text(" ".join(packages))


def configuration_without_hooks(folder: Path) -> Path:
    """Keeps the host's proxies and the like. Its hooks would run on the system's own files."""
    parts = folder / "apt.conf.d"
    parts.mkdir()
    (parts / "acquire").write_text(output_of("apt-config", "dump", "--no-empty", "Acquire"))
    return parts


def build_against(root: Path) -> None:
    triplet = sysconfig.get_config_var("MULTIARCH")
    libraries = root / "usr/lib" / triplet
    prepend("CMAKE_PREFIX_PATH", root / "usr")
    prepend("CPLUS_INCLUDE_PATH", root / "usr/include", root / "usr/include" / triplet)
    prepend("LD_LIBRARY_PATH", libraries, root / "lib" / triplet)
    # Some links to shared libraries are absolute.
    for link in libraries.glob("*.so"):
        if (
            link.is_symlink()
            and (target := link.readlink()).is_absolute()
            and not target.is_relative_to(root)
        ):
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))
    os.environ["PKG_CONFIG_LIBDIR"] = str(libraries / "pkgconfig")
    os.environ["PKG_CONFIG_SYSROOT_DIR"] = str(root)


def prepend(variable: str, *folders: Path) -> None:
    os.environ[variable] = ":".join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
