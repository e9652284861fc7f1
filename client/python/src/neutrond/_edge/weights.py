"""Finds the real weights behind the fake ones that a partitioner is given."""

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram

from neutrond._edge.serialize import stored_tensors
from neutrond._errors import ModelError


def real_tensors(program: ExportedProgram) -> dict[str, torch.Tensor]:
    """Like `stored_tensors`.

    ops_to_not_decompose sees real weights, but too early: a later pass may replace them, and methods
    may use one name for different tensors. A fake mode remembers exactly what each fake was made from.
    """
    tensors = stored_tensors(program)
    originals: dict[int, torch.Tensor] = {}
    for mode in {tensor.fake_mode for tensor in tensors.values() if isinstance(tensor, FakeTensor)}:
        converter = mode.fake_tensor_converter.meta_converter
        for original, key in list(converter.describer.lookup_tensor.items()):
            if not isinstance(original, FakeTensor) and (fake := converter.tensor_memo.get(key)) is not None:
                originals[id(fake)] = original
    for name, tensor in tensors.items():
        if isinstance(tensor, FakeTensor):
            if id(tensor) not in originals:
                raise ModelError(
                    f"The values of {name} cannot be found. Export a model that has real weights."
                )
            tensors[name] = originals[id(tensor)]
    return tensors
