"""Quantization-aware training: torchao's fake quantizers, on the plan that `quantize` would round."""

import copy
from typing import Any

from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import Quantizer as TorchaoQuantizer

from neutrond._errors import ModelError, OptionError
from neutrond._quantization import observers
from neutrond._quantization.annotation import Annotator, spell_out_layers, windows_of
from neutrond._quantization.calibration import NO_CALIBRATION
from neutrond._quantization.choose import Plan
from neutrond._quantization.editing import Editor
from neutrond._quantization.integers import take_bytes_as_they_are
from neutrond._quantization.job import Job
from neutrond._quantization.lifting import to_program
from neutrond._quantization.scheme import Scheme


def with_fake_quantizers(job: Job, plan: Plan, *, keeps_ranges: bool) -> GraphModule:
    """With `keeps_ranges`, the moving averages start from the plan's ranges, not the first batch's."""
    prepared: GraphModule = prepare_qat_pt2e(job.edit.module, _Planned(job, plan, keeps_ranges))
    # torchao forbids these, since they cannot switch a graph's dropout. Here they only switch the observers.
    del prepared.train, prepared.eval
    return prepared.train()


def trained_program(prepared: GraphModule, example: tuple[Any, ...]) -> ExportedProgram:
    # Converting takes the module apart, and training may go on.
    prepared = copy.deepcopy(prepared)
    _observe_constants(prepared)
    for observer in prepared.modules():
        if isinstance(observer, pt2e.MinMaxObserver):
            if observers.has_seen_nothing(observer):
                raise OptionError(NO_CALIBRATION)
            if not (observer.max_val - observer.min_val).isfinite():
                raise ModelError(
                    "The model has computed NaN or infinity in training, and int8 holds neither. Check "
                    "the data, or keep that part in float with Quantizer(excluded_modules=...)."
                )
    edit = Editor(convert_pt2e(prepared))
    take_bytes_as_they_are(edit)
    return to_program(edit.module, example)[0]


def _observe_constants(prepared: GraphModule) -> None:
    """The optimizer's last step has moved the weights, and without training they were never seen."""
    edit = Editor(prepared)
    for node in prepared.graph.nodes:
        if node.op == "call_module":
            observer = observers.inner(prepared.get_submodule(node.target))
            if isinstance(observer, observers.BiasRoom) and edit.is_constant(node.args[0]):
                prepared.get_submodule(node.target)(edit.evaluate(node.args[0]))


class _Planned(TorchaoQuantizer):  # type: ignore[misc]
    def __init__(self, job: Job, plan: Plan, keeps_ranges: bool) -> None:
        super().__init__()
        edit, windows = job.edit, windows_of(job.edit, plan.scheme)
        ranges = {tensor: plan.parameters[group] for group in plan.parameters for tensor in group.tensors}
        in_float = set(edit.graph.nodes) - set(plan.scheme.kinds)
        results: dict[Node, Node] = {}
        for node, parts in spell_out_layers(edit, plan.scheme.kinds, plan.per_channel).items():
            results[node] = parts[-1]
            in_float.update(parts if node in in_float else ())
        apart = {(results.get(source, source), reader) for source, reader in plan.apart}
        self._ranges = {results.get(node, node): own for node, own in ranges.items()}
        self._keeps_ranges = keeps_ranges
        scheme = Scheme(edit, job.settings, in_float.__contains__, apart)
        self._windows = windows_of(edit, scheme) | windows
        self._annotator = Annotator(edit, scheme, observers.Specs(is_qat=True, histogram=False))

    def annotate(self, model: GraphModule) -> GraphModule:
        self._annotator.annotate(self._windows)
        return model

    def validate(self, model: GraphModule) -> None:
        """The plan is valid."""

    def prepare_obs_or_fq_callback(
        self, model: GraphModule, edge_or_node_to_obs_or_fq: dict[Any, Any]
    ) -> None:
        for group, fake_quantizer in self._annotator.configure(edge_or_node_to_obs_or_fq).items():
            own = next(filter(None, map(self._ranges.get, group.tensors)), None)
            if own and not group.fixed:
                observer = observers.inner(fake_quantizer)
                observer.planned = own.low, own.high
                if self._keeps_ranges:
                    observer.min_val.fill_(own.low)
                    observer.max_val.fill_(own.high)
