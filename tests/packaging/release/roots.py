"""Clean places: Buildah's containers, run in a chroot. They share the host's network."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness.cli import Word
from tests.packaging.commands import run

# Ends the per-user daemon, which a chroot would leave running.
COMPILE = """
compile() {
  status=0
  "$1" compile "$2" -o /tmp/out.pte || status=$?
  "$1" daemon stop
  [ $status = 0 ] && grep -q NeutronReferenceBackend /tmp/out.pte
}
"""


@dataclass(frozen=True)
class Buildah:
    """Keeps its images apart from the machine's own."""

    storage: Path

    def __call__(self, *words: Word) -> str:
        places: list[Word] = ["--root", self.storage / "images", "--runroot", self.storage / "run"]
        return run("buildah", *places, *words, env={"BUILDAH_ISOLATION": "chroot"}).strip()

    def start(self, image: str) -> "Root":
        return Root(self, self("from", "--pull-never", image))


@dataclass(frozen=True)
class Root:
    buildah: Buildah
    name: str

    @property
    def path(self) -> Path:
        return Path(self.buildah("mount", self.name))

    def shell(self, script: str, *flags: Word) -> str:
        return self.buildah("run", *flags, self.name, "--", "bash", "-euc", COMPILE + script)

    def install(self, *packages: str, flags: tuple[Word, ...] = ()) -> None:
        install = (
            f"DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends {' '.join(packages)}"
        )
        self.shell(f"apt-get update -qq; {install}", *flags)


def volume(source: Path, target: str) -> tuple[str, str]:
    return "--volume", f"{source}:{target}:ro"
