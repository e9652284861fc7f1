"""The measurements that start from a quantized PyTorch program. The benchmark runs each in its own process.

    python -m tests.bench.from_python export|upstream|neutrond NETWORK --clock wall|cpu

`export` writes a .pte to standard output. The others write a line when they are ready, and then answer
each line of input with one measurement, as a line of JSON.
"""

import argparse
import copy
import json
import os
import resource
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import torch
from executorch import exir

from tests.bench.networks import NETWORKS
from tests.bench.timing import Clock, Figures, Stopwatch, now
from tests.harness import Daemon
from tests.sdk_double import quantizer


def quantize(name: str, job: str) -> torch.export.ExportedProgram:
    """Mostly with upstream's quantizer, so that both sides get the graph that it was made for."""
    torch.manual_seed(0)
    network = NETWORKS[name]
    model, example = network.build(), (torch.randn(network.input_shape),)
    # Without real statistics in the batch norms, the activations die out.
    torch.optim.swa_utils.update_bn([torch.randn(2, *example[0].shape[1:])], model)
    quantizer.register_quantized_kernels()
    if job == "neutrond" and network.has_own_quantizer:
        import neutrond

        samples = [(torch.randn(network.input_shape),) for _ in range(4)]
        return neutrond.quantize(model.eval(), example, samples, min_snr_db=None)
    return torch.export.export(quantizer.quantize(model.eval(), example, [example]), example)


def _timed(function: Callable[..., Any], stopwatch: Stopwatch) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **named: Any) -> Any:
        with stopwatch:
            return function(*arguments, **named)

    return wrapper


def time_upstream(program: torch.export.ExportedProgram, clock: Clock) -> Figures:
    """Its payload is the LiteRT model, as the reference toolchain's is. No converter or child runs."""
    from executorch.backends.nxp import nxp_backend as backend
    from executorch.backends.nxp.backend.neutron_target_spec import NeutronTargetSpec
    from executorch.backends.nxp.edge_passes.neutron_edge_pass_manager import NeutronEdgePassManager
    from executorch.backends.nxp.neutron_partitioner import NeutronPartitioner

    whole, core, passes_began = Stopwatch(clock), Stopwatch(clock), []

    class Passes(NeutronEdgePassManager):  # type: ignore[misc]
        def __call__(self, *arguments: Any) -> Any:
            passes_began.append(now(clock))
            return super().__call__(*arguments)

    converter = backend.EdgeProgramToIRConverter
    patches = [
        (backend.NeutronCompilerManager, "compile", lambda _self, litert, *_: litert),
        (backend.PayloadComposer, "get_binary_payload", lambda _self, _formats, litert: bytes(litert)),
        (backend, "NeutronMap", lambda *_: mock.Mock(get_neutron_to_edge_map=dict)),
        (converter, "convert_program", _timed(converter.convert_program, core)),
        (NeutronPartitioner, "partition", _timed(NeutronPartitioner.partition, core)),
    ]
    partitioner = NeutronPartitioner(
        backend.generate_neutron_compile_spec("imxrt700"),
        NeutronTargetSpec("imxrt700"),
        post_quantization_state_dict=program.state_dict,
        preserve_ops=backend.default_preserve_ops,
    )
    config = exir.EdgeCompileConfig(
        _check_ir_validity=False, _core_aten_ops_exception_list=backend.core_aten_ops_exception_list
    )
    with ExitStack() as stack:
        for owner, name, replacement in patches:
            stack.enter_context(mock.patch.object(owner, name, replacement))
        with whole:
            edge = exir.to_edge_transform_and_lower(program, Passes(), [partitioner], compile_config=config)
            edge.to_executorch(exir.ExecutorchBackendConfig(extract_delegate_segments=False))
        ended = now(clock)
    return {
        "upstream_whole": whole.seconds,
        "upstream_from_passes": ended - passes_began[0],
        "upstream_core": core.seconds,
        "upstream_peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def time_neutrond(program: torch.export.ExportedProgram, clock: Clock) -> Figures:
    import neutrond

    with Daemon() as daemon, mock.patch.dict(os.environ, NEUTROND_SERVER=daemon.address):
        with Stopwatch(clock, daemon.pid) as stopwatch:
            neutrond.compile(program).save(daemon.folder / "compiled.pte")
        return {"python_cold": stopwatch.seconds}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("job", choices=["export", "upstream", "neutrond"])
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--clock", default="wall")
    arguments = parser.parse_args()

    # Libraries print too.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    torch.set_num_threads(1)
    program = quantize(arguments.network, arguments.job)
    if arguments.job == "export":
        edge = exir.to_edge(program, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False))
        with output:
            output.write(edge.to_executorch().buffer)
        return
    measure = time_upstream if arguments.job == "upstream" else time_neutrond
    os.write(output.fileno(), b"ready\n")
    for _ in sys.stdin:
        figures = measure(copy.deepcopy(program), arguments.clock)
        os.write(output.fileno(), json.dumps(figures).encode() + b"\n")


if __name__ == "__main__":
    main()
