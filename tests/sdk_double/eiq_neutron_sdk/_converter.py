"""The double's conversion: a model in the form of a converted one, with no microcode in it."""

import json
import os
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import _litert
from ._behaviour import BEHAVIOUR, FAULTS, await_go_ahead, record, runs_begun, strike
from ._damage import DAMAGES
from ._litert import CUSTOM, UINT8, Model, Operator, Tensor
from ._log import profiling_log
from ._scratch import scratch_bytes

STREAMING_BYTES, PROFILE_BYTES = 2048, 512
TARGETS = {"imxrt700": (False, 2), "mcxn94x": (False, 1), "imx95": (True, 2)}


class CompilationOptions:
    # Like the SDK's bindings, it takes no other fields.
    __slots__ = (
        "dumpAfterGenerate",
        "dumpAfterImport",
        "dumpKernelSelectionCode",
        "dumpMicrocode",
        "excludeGraphPasses",
        "fetchConstantsToSRAM",
        "minNumOpsPerGraph",
        "useProfiling",
        "verbose",
    )


class CompilationContext:
    def __init__(self) -> None:
        self.targetOpts: Any = None
        self.compilationOpts = CompilationOptions()


def find_target(name: str) -> SimpleNamespace:
    if name not in BEHAVIOUR.targets:
        strike("segfault")
    subsystem, hardware = TARGETS[name]
    return SimpleNamespace(subsystem=subsystem, hwVersion=hardware, numUnits=1, numPipes=8, numMacs=8)


def rotated(items: list[Any], by: int) -> list[Any]:
    return items[by % len(items) :] + items[: by % len(items)] if items else []


def constant(name: str, data: bytes) -> Tensor:
    return Tensor(name, UINT8, (len(data),), data=data)


def stand_in_for_microcode(
    source: bytes, inputs: list[int], outputs: list[int], scratch: int, options: dict[str, Any]
) -> bytes:
    """The header that the runtime reads, then the order of the ports as text."""
    notes: dict[str, object] = {
        "warning": "SDK double: this is not microcode",
        "inputs": inputs,
        "outputs": outputs,
    }
    if not BEHAVIOUR.repeatable:
        notes["process"] = os.getpid()
    body = json.dumps(notes).encode()
    streaming = STREAMING_BYTES if options["fetchConstantsToSRAM"] else 0
    words = [0x64434D6E, build(), 0, 0, 0, 0, 64 + len(body), len(source), 0, scratch]
    if BEHAVIOUR.payload_version == 1:
        major, minor, patch = map(int, BEHAVIOUR.version.partition("+")[0].split("."))
        words[4] = major << 28 | minor << 24 | patch << 20
        words += [0x80000000 | PROFILE_BYTES if options.get("useProfiling") else 0, 0]
    words += [streaming, len(inputs), len(outputs)]
    return struct.pack(f"<{len(words)}I", *words).ljust(64, b"\0") + body


def build() -> int:
    return zlib.crc32(BEHAVIOUR.version.encode())


def neutron_graph(source: bytes, model: Model, options: dict[str, Any]) -> Operator:
    inputs, outputs = (rotated(list(range(len(ports))), 1) for ports in (model.inputs, model.outputs))
    scratch = scratch_bytes(model)
    constants = [
        constant("NeutronMicrocode", stand_in_for_microcode(source, inputs, outputs, scratch, options)),
        constant("NeutronWeights", source),
        constant("NeutronKernels", b"K"),
    ]
    buffers = [Tensor("NeutronScratch", UINT8, (scratch,))]
    if BEHAVIOUR.payload_version == 1:
        buffers += [Tensor("NeutronProfile", UINT8, (0,)), Tensor("NeutronDebug", UINT8, (0,))]
    return Operator(
        CUSTOM, [model.inputs[i] for i in inputs] + constants, [model.outputs[i] for i in outputs] + buffers
    )


def convert(byte_values: list[int], context: CompilationContext) -> list[int]:
    assert isinstance(byte_values, list)
    source, given = bytes(byte_values), context.compilationOpts
    options = {field: getattr(given, field) for field in given.__slots__ if hasattr(given, field)}
    model = _litert.read(source)
    names = [op.name for op in model.operators]
    record(
        niceness=os.nice(0),
        operators=names,
        options=options,
        target=context.targetOpts.name,
        directory=os.getcwd(),
        directory_mode=os.stat(".").st_mode & 0o777,
        environment=dict(os.environ),
        group=os.getpgid(0),
        descriptors=len(os.listdir("/proc/self/fd")),
    )
    await_go_ahead()
    print("SDK double converting", *names)
    applies = set(BEHAVIOUR.when) <= set(names) and not (BEHAVIOUR.only_first_run and runs_begun() > 1)
    fault = BEHAVIOUR.fault if applies else ""
    if fault in FAULTS:
        strike(fault)

    if options.get("useProfiling"):
        print(profiling_log(model))
    graph = neutron_graph(source, model, options)
    leftovers = [op for op in model.operators if op.name in BEHAVIOUR.refuse or "*" in BEHAVIOUR.refuse]
    for op in leftovers:
        op.outputs[0].name = BEHAVIOUR.leftover_name.format(op.outputs[0].name)
    version = f"{BEHAVIOUR.version.partition('+')[0]}+0X{build():08x}"
    converted = Model(
        rotated(model.inputs, 2 * BEHAVIOUR.reorder_model),
        rotated(model.outputs, 2 * BEHAVIOUR.reorder_model),
        ([graph] if len(leftovers) < len(names) else []) + leftovers,
        f"A test double of eIQ neutron-converter\nVersion: {version}\nTarget: {context.targetOpts.name}\n",
    )
    if options["dumpKernelSelectionCode"] and fault != "no_kernel_selection":
        Path("_kernel_selection.c").write_text("".join(f"// kernel {name}\n" for name in names))
    spoiled = DAMAGES[fault](converted, graph) if fault and fault not in FAULTS else None
    return list(_litert.write(converted) if spoiled is None else spoiled)
