"""Rounds the weights and corrects the biases, layer by layer, running the float and the int8 model."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._fidelity import decibels, error_between
from neutrond._quantization import regression
from neutrond._quantization.calibration import spread
from neutrond._quantization.choose import Plan
from neutrond._quantization.editing import downstream_of, is_float, operator_name, shape_of, size_of
from neutrond._quantization.execution import Runner, elements_of, sum_of_samples
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, is_affine, layers_of
from neutrond._quantization.moves import only_moves
from neutrond._quantization.operators import PICKING, UNBOUNDED
from neutrond._quantization.ranges import constant_parameters
from neutrond._quantization.recurrent import role_of
from neutrond._quantization.weights import LARGEST_BIAS, weight_scales

# All samples pass a layer before any goes on, so this bounds their number.
_MOST_BYTES, _MOST_SAMPLES = 1 << 30, 128
_BYTES_PER_ELEMENT = 5
# With fewer values for each channel, the mean error is mostly chance.
_FEWEST_VALUES = 16
# The rest counts all positions alike, since few probes may miss what one is for.
_SHARE_BY_GAIN = 0.7
_COMPARED_ELEMENTS = 1 << 16


@dataclass(frozen=True)
class RoundedLayer:
    weights: Tensor  # int8, in the shape of the float ones.
    scales: Tensor  # For each channel, also where they are equal.
    biases: Tensor  # int32.


@dataclass
class Rounded:
    layers: dict[Node, RoundedLayer] = field(default_factory=dict)
    # Of each quantized tensor against the float model's, with all errors before it.
    snr_db: dict[Node, float] = field(default_factory=dict)


def round_and_correct(job: Job, plan: Plan, indices: Sequence[int]) -> Rounded:
    for node, layer in layers_of(job.edit).items():
        if node in plan.scheme.kinds and layer.bias is None:
            layer.shift(torch.zeros(layer.channels))
    with torch.no_grad():
        return _Walk(job, plan, indices).run()


class _Walk:
    def __init__(self, job: Job, plan: Plan, indices: Sequence[int]) -> None:
        self._job, self._plan, self._runner = job, plan, Runner(job.edit)
        affordable = _MOST_BYTES // (_BYTES_PER_ELEMENT * _most_live_elements(self._runner))
        self._chunks = self._runner.chunks(spread(indices, min(max(affordable, 1), _MOST_SAMPLES)))
        self._count = sum(map(len, self._chunks))
        # Each value, chunk by chunk. A quantized tensor is kept in int8.
        self._exact: dict[Node, list[Any]] = {}
        self._rough: dict[Node, list[Any]] = {}
        self._layers = {
            node: layer for node, layer in layers_of(job.edit).items() if node in plan.scheme.kinds
        }
        self._uses: dict[Hashable, list[Layer]] = {}
        for layer in self._layers.values():
            self._uses.setdefault(job.edit.identity(layer.weight), []).append(layer)
        # Attention gives all tokens of a sample like errors, which a fit would take for a rule.
        products = [
            node for node in self._runner.steps if operator_name(node) == "bmm" and shape_of(node)[-1] > 1
        ]
        self._after_attention = downstream_of(job.edit, products)
        self._by_role: dict[tuple[str, float], tuple[RoundedLayer, Tensor, Tensor]] = {}
        self._result = Rounded()

    def run(self) -> Rounded:
        runner = self._runner
        columns = zip(*map(self._job.samples.stacked, self._chunks), strict=True)
        for source, values in zip(runner.sources, columns, strict=True):
            self._exact[source] = self._rough[source] = list(values)
        for done, node in enumerate(runner.steps):
            self._job.progress("rounding", done, len(runner.steps))
            sources = [source for source in node.all_input_nodes if source in self._exact]
            # A random operator must give both models the same numbers, or the fit takes them for errors.
            with torch.random.fork_rng([]):
                self._exact[node] = [
                    runner.call(node, {source: self._exact[source][i] for source in sources}, len(chunk))
                    for i, chunk in enumerate(self._chunks)
                ]
            self._rough[node] = self._run_rough(node, sources)
            self._compare(node)
            for source in runner.last_read_by[node]:
                self._exact.pop(source, None)
                self._rough.pop(source, None)
        return self._result

    def _run_rough(self, node: Node, sources: list[Node]) -> list[Any]:
        call, plan, counts = self._runner.call, self._plan, list(enumerate(map(len, self._chunks)))
        moves_int8 = only_moves(node) and plan.scheme.kinds.keys() >= {node, *sources}
        if moves_int8 and plan.written_as(sources[0]) == plan.written_as(node):
            return [call(node, {sources[0]: self._rough[sources[0]][i]}, count) for i, count in counts]
        constants = self._rounded_constants(node)
        return [
            self._write(node, call(node, {s: self._read(s, node, i) for s in sources}, count, constants))
            for i, count in counts
        ]

    def _write(self, node: Node, values: Any) -> Any:
        return self._plan.written_as(node).quantize(values) if node in self._plan.scheme.kinds else values

    def _read(self, source: Node, reader: Node, chunk: int) -> Any:
        plan, values = self._plan, self._rough[source][chunk]
        written = plan.written_as(source) if source in plan.scheme.kinds else None
        values = written.dequantize(values) if written else values
        if reader in plan.scheme.kinds and (wanted := plan.read_as(source, reader)) != written:
            values = wanted.dequantize(wanted.quantize(values))
        return values

    def _compare(self, node: Node) -> None:
        """On the first samples, which are enough to show where the error grows."""
        if is_float(node) and (node in self._plan.scheme.kinds or node in self._job.in_float):
            window = self._job.statistics[node].window
            pair = self._exact[node][0], self._read(node, self._job.edit.graph.output_node(), 0)
            count = max(_COMPARED_ELEMENTS // size_of(node), 1)
            exact, rough = (values[:count].clamp(window.low, window.high).double() for values in pair)
            signal, noise = exact.nan_to_num(0.0, 0.0, 0.0).square(), error_between(exact, rough).square()
            self._result.snr_db[node] = decibels(float(signal.sum()), float(noise.sum()))

    def _rounded_constants(self, node: Node) -> dict[Node, Tensor]:
        if layer := self._layers.get(node):
            # The steps of a recurrent layer share their biases too.
            key = role_of(node), self._plan.read_as(layer.source, node).scale
            if key not in self._by_role:
                self._by_role[key] = self._round_layer(layer)
            self._result.layers[node], weights, biases = self._by_role[key]
            assert layer.bias is not None
            return {layer.weight: weights, layer.bias: biases.reshape(shape_of(layer.bias))}
        if self._plan.scheme.kinds.get(node, PICKING[0]) in PICKING:
            return {}
        values = {s: self._runner.constant(s) for s in node.all_input_nodes if self._job.edit.is_constant(s)}
        parameters = {source: constant_parameters(value, node) for source, value in values.items()}
        return {source: own.dequantize(own.quantize(values[source])) for source, own in parameters.items()}

    def _round_layer(self, layer: Layer) -> tuple[RoundedLayer, Tensor, Tensor]:
        """With the real numbers that its weights and biases stand for."""
        node, uses = layer.node, self._uses[self._job.edit.identity(layer.weight)]
        weights = layer.weights()
        # Tied weights must come out the same for every use.
        is_fitted = len(uses) == 1 and not layer.is_transposed and not is_affine(node)
        shares = self._shares(layer)
        rows = regression.Rows(layer, self._count, shares) if is_fitted else None
        total_input: Any = 0.0
        for i, results in enumerate(self._exact[node]):
            inputs = self._read(layer.source, node, i)
            total_input = total_input + sum_of_samples(inputs)
            if rows:
                rows.add(inputs, results)

        matrix = weights.flatten(2)
        fitter = None
        if rows:
            patches, results = rows.centred()
            fitter = regression.Regression(patches)
            matrix = matrix if node in self._after_attention else fitter.fit(matrix, results)
        scales = self._scales(matrix[..., None], uses)
        steps = matrix / scales.reshape(layer.groups, -1, 1)
        steps = fitter.round_together(steps) if fitter else steps.round()
        real = layer.restore((steps * scales.reshape(layer.groups, -1, 1)).reshape(weights.shape))

        biases = layer.biases()
        # An affine map hands its window on, so its input is clipped on purpose, and that is no error.
        is_clipped = is_affine(node) and self._job.statistics[layer.source].window.bounds != UNBOUNDED
        if self._count * size_of(node) // layer.channels >= _FEWEST_VALUES and not is_clipped:
            # A layer is linear, so its mean result is its result for the mean input.
            rough = self._runner.call(
                node, {layer.source: total_input[None] / self._count}, 1, {layer.weight: real}
            )
            exact = sum(map(sum_of_samples, self._exact[node])) / self._count
            biases = biases + ((exact - rough) * shares).movedim(1 + layer.axis, 0).flatten(1).sum(1)
        unit = scales.double() * self._plan.read_as(layer.source, node).scale
        stored = (biases / unit).round().clamp(-1.5 * LARGEST_BIAS, 1.5 * LARGEST_BIAS)
        rounded = RoundedLayer(
            layer.restore(steps.reshape(weights.shape)).to(torch.int8).contiguous(),
            scales,
            stored.to(torch.int32),
        )
        return rounded, real, (stored * unit).float()

    def _shares(self, layer: Layer) -> Tensor:
        """How much each position of the result counts, in a shape that broadcasts to it. They sum to 1."""
        shape = [1 if axis == layer.axis else size for axis, size in enumerate(shape_of(layer.node))]
        gains = self._job.statistics[layer.node].position_gains.double()
        even = torch.full(shape, 1 / math.prod(shape))
        if list(gains.shape) != shape or not 0 < gains.sum() < math.inf:
            return even
        return even.lerp((gains / gains.sum()).float(), _SHARE_BY_GAIN)

    def _scales(self, weights: Tensor, uses: list[Layer]) -> Tensor:
        """Widened until every use's biases fit in int32, as a dead channel's may not."""
        per_channel = uses[0].node in self._plan.per_channel
        scales = weight_scales(weights, per_channel=per_channel)
        for use in uses:
            needed = use.biases().abs() / (self._plan.read_as(use.source, use.node).scale * LARGEST_BIAS)
            scales = scales.maximum(needed if per_channel else needed.max())
        return scales


def _most_live_elements(runner: Runner) -> int:
    live = most = sum(map(elements_of, runner.sources))
    for node in runner.steps:
        live += elements_of(node)
        most = max(most, live)
        live -= sum(map(elements_of, runner.last_read_by[node]))
    return max(most, 1)
