"""Layer and RMS norms in int8: each row times the RSQRT of its product with itself."""

import itertools
import math
from functools import partial

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, operator_name, shape_of, size_of
from neutrond._quantization.expansion import Call, expanding, may_expand
from neutrond._quantization.extremes import extremes
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, affine, is_affine, tied_layers
from neutrond._quantization.moves import dense_readers, mix_inputs, only_moves
from neutrond._quantization.operators import Bounds
from neutrond._units import keep_units

aten = torch.ops.aten

# One int8 tensor holds sums of squares that differ this much, to within 1% of the result.
_RATIO_OF_A_PIECE, _MOST_PIECES = 16, 4
# A sum below this share of its piece's end would round to 0.
_LEAST_SHARE = 1 / 200
# An epsilon below this share of a sum changes no step of the result.
_NEGLIGIBLE = 1e-3
# BATCH_MATMUL's int32 holds this many products.
_LONGEST_ROW = 1 << 16


def find_norms(job: Job) -> dict[Node, Bounds]:
    """Those for the NPU, now without gains and offsets, each with the extremes of its sums of squares."""
    edit = job.edit
    norms = [node for node in edit.graph.nodes if _fits(job, node) and not job.settings.no_rewrites]
    found = extremes(job, [(norm.all_input_nodes[0], partial(_sums_of_squares, norm)) for norm in norms])
    sums = {
        norm: (float(low[0]), float(high[1]))
        for norm, (low, high) in zip(norms, found, strict=True)
        if 0 < low[0] <= high[1] < math.inf
    }
    tied = tied_layers(edit)
    for norm in sums:
        _part_gains(edit, norm)
        _fold_gains(edit, norm, tied)
    edit.finish()
    return sums


def centring(norm: Node) -> Tensor:
    """The matrix that the norm applies to a row before it scales it."""
    width = shape_of(norm)[-1]
    return torch.eye(width, dtype=torch.float64) - _centres(norm) / width


def expand_norms(job: Job, sums: dict[Node, Bounds], measured: dict[Node, Node]) -> None:
    """`measured` has the rows whose length counts, for the norms of a stream in another basis."""
    edit, tied = job.edit, tied_layers(job.edit)
    for norm, (low, high) in sums.items():
        x, shape = norm.all_input_nodes[0], shape_of(norm)
        with expanding(job, norm, "norm") as call:
            rows = measured.get(norm, x)
            if norm not in measured and _centres(norm):
                rows = call(aten.sub.Tensor, x, call(aten.mean.dim, x, [-1], True))
                # Weights that centre save a rounding, and let the channels' factors through.
                readers = dense_readers(edit, list(norm.users), len(shape) - 1, tied)
                for layer in readers or ():
                    mix_inputs(layer, centring(norm))
                x = x if readers else rows
            for factors in _inverse_lengths(call, rows, _eps(norm) * shape[-1], low, high):
                x = call(aten.mul.Tensor, x, edit.reshape(factors, [*shape[:-1], 1]))
        edit.replace(norm, x)
        job.remedies[x] = "a norm in int8"
    edit.finish()


def _inverse_lengths(call: Call, rows: Node, eps: float, low: float, high: float) -> list[Node]:
    """Factors whose product is each row's inverse root mean square.

    An outlier token's sum of squares may be thousands of times another's. So the sum is taken once for each
    piece of its range, which saturates at that piece's ends. The pieces' product is the sum times a constant.
    """
    width = shape_of(rows)[-1]
    low, high = max(low + eps, high / _RATIO_OF_A_PIECE**_MOST_PIECES), high + eps
    count = max(math.ceil(math.log(high / low, _RATIO_OF_A_PIECE) - 1e-9), 1)
    ends = [low * (high / low) ** (i / count) for i in range(count + 1)]
    parts = _parts_of(width)
    left, right = (
        call(aten.reshape.default, rows, [size_of(rows) // width * parts, *sides])
        for sides in ((1, width // parts), (width // parts, 1))
    )
    roots = []
    for i, (start, end) in enumerate(itertools.pairwise(ends)):
        total = call(aten.bmm.default, left, right)
        if parts > 1:
            total = call(aten.sum.dim_IntList, call(aten.reshape.default, total, [-1, parts]), [1], True)
        if eps > _NEGLIGIBLE * start:
            total = call(aten.add.Tensor, total, eps)
        bounds = start if i else end * _LEAST_SHARE, end if i + 1 < count else None
        roots.append(call(aten.rsqrt.default, call(aten.clamp.default, total, *bounds)))
    roots[0] = call(aten.mul.Tensor, roots[0], math.sqrt(width) * math.prod(map(math.sqrt, ends[1:-1])))
    # One int8 factor holds the product of two roots.
    pairs = (roots[i : i + 2] for i in range(0, count, 2))
    return [call(aten.mul.Tensor, *pair) if len(pair) == 2 else pair[0] for pair in pairs]


def _parts_of(width: int) -> int:
    return next(n for n in itertools.count(math.ceil(width / _LONGEST_ROW)) if width % n == 0)


def _fits(job: Job, node: Node) -> bool:
    if operator_name(node) not in ("layer_norm", "rms_norm") or not may_expand(job, node):
        return False
    is_over_rows = len(named_arguments(node)["normalized_shape"]) == 1 and shape_of(node)[-1] > 1
    return is_over_rows and all(map(job.edit.is_constant, node.all_input_nodes[1:]))


def _centres(norm: Node) -> bool:
    return operator_name(norm) == "layer_norm"


def _eps(norm: Node) -> float:
    eps = named_arguments(norm)["eps"]
    return torch.finfo(torch.float32).eps if eps is None else float(eps)


def _sums_of_squares(norm: Node, values: Tensor) -> Tensor:
    """First without the rows that stay near 0 whatever their factor, such as padding, and then with them."""
    rows = values - values.mean(-1, keepdim=True) if _centres(norm) else values
    sums = torch.linalg.vector_norm(rows, dim=-1).flatten().double().square()
    is_dead = sums <= 1e-4 * _eps(norm) * values.shape[-1]
    return torch.stack([sums.masked_fill(is_dead, math.inf), sums])


def _part_gains(edit: Editor, norm: Node) -> None:
    arguments = named_arguments(norm)
    terms = {name: edit.evaluate(arguments[name]) for name in ("weight", "bias") if arguments.get(name)}
    if terms:
        readers = list(norm.users)
        with edit.after(norm):
            gains = terms.get("weight", torch.ones(1)).expand(shape_of(norm)[-1])
            scaled = keep_units(affine(edit, norm, len(shape_of(norm)) - 1, gains, terms.get("bias")))
        for reader in readers:
            reader.replace_input_with(norm, scaled)
        norm.args, norm.kwargs = tuple((arguments | dict.fromkeys(terms)).values()), {}


def _fold_gains(edit: Editor, node: Node, tied: set[Node]) -> None:
    """Moves the affine maps after a norm into the layers that read them."""
    if len(node.users) != 1 or not (is_affine(user := next(iter(node.users))) or only_moves(user)):
        return
    _fold_gains(edit, user, tied)
    if not is_affine(user):
        return
    gains = Layer(edit, user)
    for reader in list(user.users):
        layers = dense_readers(edit, [reader], gains.axis, tied)
        if layers is None or (gains.biases().any() and any(layer.pads for layer in layers)):
            continue
        for layer in layers:
            if gains.biases().any():
                layer.shift(layer.weights()[0].sum(2) @ gains.biases())
            layer.rescale(inputs=gains.weights().flatten())
        reader.replace_input_with(user, node)
    if not user.users:
        edit.graph.erase_node(user)
