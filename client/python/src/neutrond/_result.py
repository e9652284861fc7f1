"""A compiled program."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from neutrond._files import PathLike, write_atomically
from neutrond._report import Report
from neutrond._text import printable

if TYPE_CHECKING:
    from torch.export import ExportedProgram


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Prints as its report."""

    pte: bytes
    report: Report
    # One C file that registers the NPU kernels in use, with `dump_kernel_selection_code`.
    kernel_selection_code: str | None = None
    # What NXP's converter printed for each partition, with `use_profiling`.
    converter_logs: Sequence[str] = ()
    # The programs that the daemon was sent, by method. Empty if the input was a .pte file.
    programs: Mapping[str, "ExportedProgram"] = field(default_factory=dict)
    # Whoever names the reference toolchain knows what it is for.
    _named_toolchain: bool = True

    def save(self, path: PathLike) -> None:
        """Writes the .pte file. A failure leaves an existing file as it was."""
        write_atomically(path, self.pte)
        is_for_a_host = self.report.message.toolchain.name == "reference"
        if is_for_a_host and self.report.summary.partitions and not self._named_toolchain:
            warnings.warn(
                f"{printable(str(path))} runs only on a host, not on a board, because the server has no SDK "
                'from NXP. Name a server that has one, or pass toolchain="reference" to compile if that is '
                "what you want.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        return repr(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
