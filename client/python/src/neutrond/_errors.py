"""The exceptions. Each message gives the cause, then what to do."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch.export import ExportedProgram

    from neutrond._report import Report
    from neutrond.v1.report_pb2 import Accuracy


class Error(Exception):
    """The base of this package's exceptions. `node` names the node at fault, if there is one."""

    def __init__(self, message: str, *, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node


class ModelError(Error):
    """The model is damaged, or cannot be quantized or compiled as it is."""


class LimitError(ModelError):
    """The model exceeds one of the server's limits."""


class AccuracyError(Error):
    """The quantized model is too far from the float one. It carries the `program` and its `accuracy`."""

    def __init__(
        self,
        message: str,
        *,
        node: str | None = None,
        program: "ExportedProgram | None" = None,
        accuracy: "Accuracy | None" = None,
    ) -> None:
        super().__init__(message, node=node)
        self.program = program
        self.accuracy = accuracy


class OptionError(Error, ValueError):
    """An argument, an option or a setting is wrong."""


class ToolchainError(Error):
    """The server lacks the toolchain, or NXP's converter failed."""


class GateError(Error):
    """The model compiles, but misses a requirement such as `require_full_npu`."""

    report: "Report | None" = None


class ServerError(Error):
    """The server is down, busy, too old or faulty, or refuses the caller."""


class RunError(Error):
    """A compiled program could not be run."""
