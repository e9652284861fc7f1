"""`quantize`, and its two halves for quantization-aware training."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils import _pytree as pytree
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

from neutrond._checks import require_static_inputs
from neutrond._errors import ModelError, OptionError
from neutrond._quantization.lifting import to_program
from neutrond._quantization.mutation import make_functional, read_before_updating
from neutrond._quantization.observers import has_seen_nothing
from neutrond._quantization.quantizer import Quantizer
from neutrond._samples import as_arguments, each_sample


def quantize(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any,
    calibration: Iterable[Any],
    *,
    quantizer: Quantizer | None = None,
) -> ExportedProgram:
    """Quantizes a trained model. The model itself is left as it is.

    `example_inputs` is a tensor or a tuple of the model's arguments, and fixes the shapes. `calibration`
    yields real inputs of the same form, or batches of them; a few hundred are usually enough.
    """
    if calibration is None:
        raise OptionError(_NO_CALIBRATION)
    example_inputs = as_arguments(example_inputs)
    prepared = prepare(model, example_inputs, quantizer=quantizer)
    initial = [(buffer, buffer.clone()) for buffer in _mutated_buffers(prepared)]
    with torch.no_grad():
        for sample in each_sample(calibration, example_inputs):
            try:
                prepared(*sample)
            except RuntimeError as error:
                if "finite" not in str(error) and "nan" not in str(error):
                    raise
                raise ModelError(_NOT_FINITE) from error
        for buffer, value in initial:
            buffer.copy_(value)
    return convert(prepared, example_inputs)


def prepare(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any, *, quantizer: Quantizer | None = None
) -> GraphModule:
    """Returns a copy of the model to calibrate, or to train if the quantizer has `is_qat`."""
    quantizer = quantizer or Quantizer()
    program = _export(model, as_arguments(example_inputs), quantizer)
    module = _own_module(program)
    if make_functional(module.graph):
        module = _own_module(program.run_decompositions({}))
        read_before_updating(module)
    # torchao folds batch norm before it asks the quantizer, and is wrong where a layer has other users.
    quantizer.transform_for_annotation(module)
    prepared: GraphModule = (prepare_qat_pt2e if quantizer.is_qat else prepare_pt2e)(module, quantizer)
    return prepared


def convert(prepared: GraphModule, example_inputs: Any) -> ExportedProgram:
    """Turns a model from `prepare`, now calibrated or trained, into a program for `compile`."""
    for observer in prepared.modules():
        if isinstance(observer, pt2e.MinMaxObserver | pt2e.HistogramObserver):
            if has_seen_nothing(observer):
                raise OptionError(_NO_CALIBRATION)
            if not (observer.max_val - observer.min_val).isfinite():
                raise ModelError(_NOT_FINITE)
    return to_program(convert_pt2e(prepared), as_arguments(example_inputs))


_NO_CALIBRATION = (
    "There is no calibration data, so the tensors' ranges are unknown. Pass some real inputs as "
    "`calibration`, or run the prepared model on them. A generator is empty after its first use."
)
_NOT_FINITE = (
    "The model computes NaN or infinity on the calibration data, and int8 holds neither. Check the data, "
    "or keep that part in float with Quantizer(excluded_modules=...)."
)


def _export(model: Any, example_inputs: Sequence[Any], quantizer: Quantizer) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        require_static_inputs(model)
        return model
    if not isinstance(model, torch.nn.Module):
        raise ModelError(f"Cannot quantize a {type(model).__name__}. Pass a module or an exported program.")
    unknown = quantizer._excluded_modules - {path for path, _ in model.named_modules(remove_duplicate=False)}
    if unknown:
        raise OptionError(
            f"The model has no module {min(unknown)!r}. See model.named_modules() for the paths."
        )
    # An exported module claims to be training, whatever it was exported from.
    if model.training and not quantizer.is_qat and not isinstance(model, GraphModule):
        raise ModelError("The model is in training mode. Call model.eval() first.")
    if quantizer.is_qat and not isinstance(model, GraphModule):
        model = copy.deepcopy(model).eval()
    # Export takes one tensor, given twice, for a single input.
    distinct = pytree.tree_map_only(torch.Tensor, torch.clone, tuple(example_inputs))
    return torch.export.export(model, distinct)


def _own_module(program: ExportedProgram) -> GraphModule:
    """A program shares its tensors with the user's model, which calibration and training must not change."""
    module: GraphModule = program.module(check_guards=False)
    copies: dict[int, Any] = {}
    for node in module.graph.find_nodes(op="get_attr"):
        path, _, name = str(node.target).rpartition(".")
        owner = module.get_submodule(path)
        if isinstance(tensor := getattr(owner, name), torch.Tensor):
            setattr(owner, name, copy.deepcopy(tensor, copies) if tensor.is_leaf else tensor.detach().clone())
    return module


def _mutated_buffers(module: GraphModule) -> Iterator[torch.Tensor]:
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        if node.all_input_nodes[0].op == "get_attr":
            yield module.get_buffer(str(node.all_input_nodes[0].target))
