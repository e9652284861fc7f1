"""`compile` and `analyze`."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

from neutrond import _accuracy, _board
from neutrond._client import Client, client_for, raise_failure
from neutrond._errors import ModelError, ServerError
from neutrond._exchange import Reply
from neutrond._files import PathLike, write_atomically
from neutrond._gates import GateOptions, raise_violations, take_gates
from neutrond._options import Options, to_message
from neutrond._progress import Listener, listener_for
from neutrond._report import Report
from neutrond._result import Result
from neutrond._text import printable
from neutrond.v1 import graph_pb2, report_pb2, service_pb2

if TYPE_CHECKING:
    from executorch.exir import EdgeProgramManager
    from torch.export import ExportedProgram

_Live: TypeAlias = "ExportedProgram | Mapping[str, ExportedProgram] | EdgeProgramManager"
Model: TypeAlias = "_Live | graph_pb2.EdgeGraph | bytes | PathLike"

_MAX_LABEL_BYTES = 256
_EMITTED_SUFFIXES = {
    service_pb2.ARTIFACT_KIND_LITERT_MODEL: ".tflite",
    service_pb2.ARTIFACT_KIND_PAYLOAD: ".payload",
    service_pb2.ARTIFACT_KIND_CONVERTER_LOG: ".log",
}


class _Keywords(Options, GateOptions, total=False):
    pass


def compile(
    model: Model,
    *,
    server: Client | str | None = None,
    label: str | None = None,
    no_cache: bool = False,
    board: PathLike | None = None,
    emit: PathLike | None = None,
    reproduction: PathLike | None = None,
    progress: Listener | bool | None = None,
    **options: Unpack[_Keywords],
) -> Result:
    """Compiles a quantized model: an exported or edge program, a .pte file's bytes, or a .pte or .pt2 path.

    `board` is a board profile. `emit` is a folder for each partition's LiteRT model and payload.
    `reproduction` is where to write a tar file for NXP if its converter fails.
    `progress` is shown on a terminal by default; a function gets (stage, done, total).
    """
    if board is not None:
        options.update(_board.options_for(board, options))
    gates = take_gates(options)
    job = service_pb2.Job(options=to_message(options), gates=gates, no_cache=no_cache)
    job.artifacts.extend(
        [
            service_pb2.ARTIFACT_KIND_PROGRAM,
            service_pb2.ARTIFACT_KIND_REPORT,
            service_pb2.ARTIFACT_KIND_KERNEL_SELECTION,
            service_pb2.ARTIFACT_KIND_CONVERTER_LOG,
        ]
    )
    if emit is not None:
        job.artifacts.extend([service_pb2.ARTIFACT_KIND_LITERT_MODEL, service_pb2.ARTIFACT_KIND_PAYLOAD])
    if reproduction is not None:
        job.artifacts.append(service_pb2.ARTIFACT_KIND_REPRODUCTION)
    sent = submit(model, job, client_for(server), label, progress)
    reply = sent.reply
    if reproduction is not None and (bundle := reply.first(service_pb2.ARTIFACT_KIND_REPRODUCTION)):
        write_atomically(reproduction, bundle)
    report = raise_violations(report_of(sent))
    selection = reply.first(service_pb2.ARTIFACT_KIND_KERNEL_SELECTION)
    logs = reply.artifacts(service_pb2.ARTIFACT_KIND_CONVERTER_LOG)
    result = Result(
        pte=_required(reply, service_pb2.ARTIFACT_KIND_PROGRAM),
        report=report,
        kernel_selection_code=None if selection is None else selection.decode(errors="replace"),
        converter_logs=[log.data.decode(errors="replace") for log in logs],
        programs=sent.programs,
        _named_toolchain=bool(job.options.toolchain),
    )
    if board is not None:
        _board.check(board, result)
    if emit is not None:
        _emit(reply, Path(emit))
    return result


def analyze(
    model: Model,
    *,
    server: Client | str | None = None,
    label: str | None = None,
    no_cache: bool = False,
    progress: Listener | bool | None = None,
    **options: Unpack[_Keywords],
) -> Report:
    """Says what would run on the NPU, and why the rest would not. It runs no toolchain."""
    gates = take_gates(options)
    job = service_pb2.Job(options=to_message(options), gates=gates, no_cache=no_cache, analyze_only=True)
    return raise_violations(report_of(submit(model, job, client_for(server), label, progress)))


@dataclass(frozen=True)
class _Sent:
    reply: Reply
    programs: Mapping[str, "ExportedProgram"] = field(default_factory=dict)
    detour: str = ""  # Why the model went through to_edge.


def submit(
    model: Model, job: service_pb2.Job, client: Client, label: str | None, progress: Listener | bool | None
) -> _Sent:
    if isinstance(model, str | os.PathLike):
        label, model = label or Path(model).name, _read(model, client)
    job.label = (label or "").encode(errors="replace")[:_MAX_LABEL_BYTES].decode(errors="ignore")
    with listener_for(progress) as listener:
        if isinstance(model, bytes | bytearray | memoryview):
            job.input.format = service_pb2.INPUT_FORMAT_PTE
            return _Sent(client._submit(job, bytes(model), listener))

        def send(graph: graph_pb2.EdgeGraph) -> Reply:
            job.input.format = service_pb2.INPUT_FORMAT_EDGE_GRAPH
            return client._submit(job, graph.SerializeToString(deterministic=True), listener)

        return (
            _Sent(send(model))
            if isinstance(model, graph_pb2.EdgeGraph)
            else _send_live(model, send, listener)
        )


def _read(path: PathLike, client: Client) -> "bytes | ExportedProgram":
    if Path(path).suffix.lower() != ".pt2":
        return client._read_model(path)
    if importlib.util.find_spec("torch") is None:
        raise ModelError(f"Only PyTorch can read {path}. Install this package with its `torch` extra.")
    from neutrond._programs import read_program

    return read_program(path)


def _send_live(model: object, send: Callable[[graph_pb2.EdgeGraph], Reply], listener: Listener) -> _Sent:
    """Sends an ATen program as it is if the daemon can take it: to_edge would be nearly all of the wait."""
    if "torch" not in sys.modules:
        raise ModelError(f"Cannot compile a {type(model).__name__}. Pass a program, .pte bytes or a path.")
    from neutrond._edge.lowering import LiveModel

    live, detour = LiveModel(model), ""
    if not live.is_lowered:
        try:
            while True:
                reply = send(live.to_edge_graph())
                if reply.result.failure.code != service_pb2.FAILURE_CODE_UNSUPPORTED_MODEL:
                    return _Sent(reply, live.programs)
                if not live.decompose_here(reply.result.failure.node):
                    break
            obstacle: str | None = reply.result.failure.node.partition(".")[0]
        except ModelError as error:
            obstacle = error.node
        detour = f"the model went through to_edge, which is slower, because of {obstacle or 'its form'}"
        listener("to_edge", 0, 0)
        for program in live.programs.values():
            _accuracy.keep_through_to_edge(program)
        live.lower()
    return _Sent(send(live.to_edge_graph()), live.programs, detour)


def _required(reply: Reply, kind: int) -> bytes:
    data = reply.first(kind)
    if data is None:
        raise ServerError(f"The server sent no {service_pb2.ArtifactKind.Name(kind)}. Upgrade it.")
    return data


def report_of(sent: _Sent) -> Report:
    raise_failure(sent.reply)
    message = report_pb2.Report.FromString(_required(sent.reply, service_pb2.ARTIFACT_KIND_REPORT))
    report = Report(message)
    for warning in report.warnings:
        warnings.warn(printable(warning), stacklevel=3)
    if sent.detour:
        message.warnings.append(sent.detour)
    return report


def _emit(reply: Reply, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    fresh = {
        f"partition-{artifact.partition}{suffix}": artifact.data
        for kind, suffix in _EMITTED_SUFFIXES.items()
        for artifact in reply.artifacts(kind)
    }
    for name, data in fresh.items():
        write_atomically(folder / name, data)
    # An earlier run with more partitions would leave files that seem to belong to this one.
    for path in folder.glob("partition-*"):
        numbered = path.stem.removeprefix("partition-").isdecimal()
        if numbered and path.suffix in _EMITTED_SUFFIXES.values() and path.name not in fresh:
            path.unlink()
