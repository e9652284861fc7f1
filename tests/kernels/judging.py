"""Compiles single calls, runs them in ExecuTorch's runtime, and compares them with PyTorch."""

import ctypes
import importlib.metadata
import multiprocessing
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

import neutrond
from neutrond import _executorch
from neutrond._runtime import delegate
from neutrond._runtime.build import library_for
from tests.kernels.calls import Call, channels_last, difference

RELEASE = importlib.metadata.version("executorch").partition("+")[0]
# The Python bindings of earlier releases take no channels-last input with five axes.
_IMAGE_RANKS = (4,) if RELEASE.startswith(("1.4.", "1.5.")) else (4, 5)
_Compiled = tuple[Call, bytes]


@dataclass
class Verdicts:
    right: list[Call] = field(default_factory=list)
    refused: list[Call] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)


def in_both_orders(calls: Iterable[Call]) -> Iterator[Call]:
    """With several images, also with only the first channels-last, and with all but the first."""
    for call in calls:
        yield call
        images = [tensor for tensor in call.inputs if tensor.dim() in _IMAGE_RANKS]
        for chosen in [images, images[:1], images[1:]][: 3 if len(images) > 1 else len(images)]:
            yield _with_channels_last(call, chosen)


def _with_channels_last(call: Call, chosen: list[torch.Tensor]) -> Call:
    return call.with_tensors(lambda x: channels_last(x) if any(x is other for other in chosen) else x)


def judge(calls: Iterable[Call], address: str, *, portable: bool = True, **options: Any) -> Verdicts:
    """Passes over a call that PyTorch refuses, or that no edge program could hold."""
    verdicts, client = Verdicts(), neutrond.Client(address)
    programs: list[_Compiled] = []
    with warnings.catch_warnings(action="ignore"):
        for call in calls:
            try:
                graph = call.edge_graph()
            except (neutrond.ModelError, RuntimeError, IndexError):
                continue
            try:
                result = neutrond.compile(
                    graph, server=client, toolchain="reference", no_cache=True, progress=False, **options
                )
                programs.append((call, result.pte))
            except neutrond.ModelError as error:
                assert error.node == graph.methods[0].nodes[0].name, error
                verdicts.refused.append(call)
    for call, fault in _faults(programs, _portable_library() if portable else None):
        if fault:
            verdicts.wrong.append(f"{call}: {fault}")
        else:
            verdicts.right.append(call)
    return verdicts


def _portable_library() -> Path | None:
    """Before 1.5, the wheel does not export its kernels."""
    if not (_executorch.bindings_file().parents[2] / "lib/libexecutorch_kernels_optimized.so").exists():
        return None
    return library_for(Path(__file__).with_name("portable.cpp"), _executorch.bindings_file())


def _difference(call: Call, got: list[torch.Tensor]) -> str | None:
    if call.op == "sort.default":
        # PyTorch may put equal elements in any order, and we promise the stable one.
        given = dict(zip(("dim", "descending"), call.args[1:], strict=False))
        return difference(got, list(call.args[0].sort(stable=True, **given)))
    wanted = pytree.tree_leaves(call.in_pytorch())
    if call.op.startswith("kthvalue") and call.args[0].dim() > 0:
        # PyTorch may name any of several equal elements, so ours must only hold the value.
        x, axis = call.args[0], [*call.args, -1][2]
        index = got[1] if got[1].dim() == x.dim() else got[1].unsqueeze(axis)
        got[1], wanted[1] = x.take_along_dim(index, axis).reshape(got[1].shape), wanted[0]
    return difference(got, wanted)


def _run(programs: list[_Compiled], portable: Path | None, faults: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    assert portable is None or ctypes.CDLL(str(portable)).restore_portable_kernels() == 5
    for call, pte in programs:
        try:
            faults.send(_difference(call, neutrond.run(pte, call.inputs)))
        except neutrond.RunError as error:
            faults.send(" ".join(str(error).split())[:300])


def _faults(programs: list[_Compiled], portable: Path | None) -> Iterator[tuple[Call, str | None]]:
    """A kernel may abort, so they run in another process, and the next takes over where one dies."""
    delegate.runtime()  # Once, and not in each child.
    done = 0
    while done < len(programs):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=_run, args=(programs[done:], portable, theirs)
        )
        child.start()
        theirs.close()
        alive = True
        while alive and done < len(programs):
            try:
                fault = ours.recv()
            except EOFError:
                fault, alive = "the runtime aborted", False
            yield programs[done][0], fault
            done += 1
        child.join()
