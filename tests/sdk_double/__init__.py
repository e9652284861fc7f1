"""A test double of NXP's eIQ Neutron SDK. It is not the SDK, and it makes no microcode.

    sdk = SdkDouble(tmp_path / "sdk")
    daemon = start_daemon("--sdk", sdk.python)
    sdk.behave(fault="segfault", when=["SOFTMAX"])

Its output has the form of a converted model. In place of weights it carries the LiteRT model that it was
given, which `decode` finds again so that tests can run the program. It reorders every port.
"""

import json
import re
import shutil
import struct
import sysconfig
import venv
from pathlib import Path
from typing import Any

from tests.harness.payload import Network


class SdkDouble:
    """Installs the double in a new virtual environment.

    Before version 3.2.1, the module is neutron_converter and target records are flat, as in the SDK.
    """

    def __init__(self, folder: Path, version: str = "3.2.0") -> None:
        venv.create(folder, symlinks=True)
        self.python = folder / "bin/python"
        packages = Path(sysconfig.get_path("purelib", "venv", vars={"base": str(folder)}))
        self.package = packages / "eiq_neutron_sdk"
        shutil.copytree(Path(__file__).with_name("eiq_neutron_sdk"), self.package)
        is_old = [int(number) for number in re.findall(r"\d+", version)[:3]] < [3, 2, 1]
        (self.package / ("neutron_compiler.py" if is_old else "neutron_converter.py")).unlink()

        metadata = packages / f"eiq_neutron_sdk-{version}.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: eiq-neutron-sdk\nVersion: {version}\nSummary: A test double\n"
        )
        self.record = metadata / "RECORD"
        self.record.write_text(
            "".join(f"eiq_neutron_sdk/{p.name},,\n" for p in sorted(self.package.glob("*.py")))
        )
        self.version = version
        self.behave()

    def behave(self, **behaviour: Any) -> None:
        """Sets how later runs behave, and forgets earlier ones. _behaviour.py has the keys."""
        (self.package / "behaviour.json").write_text(json.dumps({"version": self.version, **behaviour}))
        (self.package / "journal").write_text("")

    @property
    def runs(self) -> list[dict[str, Any]]:
        """What each conversion saw when it began."""
        return [entry for entry in self._journal() if "operators" in entry]

    @property
    def process_ids(self) -> list[int]:
        """Of the conversions and of all that they started."""
        return [entry["pid"] for entry in self._journal()]

    def _journal(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.package / "journal").read_text().split("\n")[:-1]]


def decode(backend: str, body: bytes) -> Network:
    """Reads a payload's body as the runtime does. For tests.harness.runner.Program."""
    assert backend == "NeutronBackend"
    magic, *_, microcode_size, weights_size = struct.unpack_from("<8I", body)
    assert magic == 0x64434D6E
    notes = json.loads(body[64:microcode_size])
    weights = microcode_size + -microcode_size % 16
    kernels = weights + weights_size + -weights_size % 16
    assert body[kernels:] == b"K".ljust(16, b"\0")
    return Network(body[weights : weights + weights_size], notes["inputs"], notes["outputs"])
