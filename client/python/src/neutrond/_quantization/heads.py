"""Gives attention's queries, keys and values a layer each, and each head the basis that suits it.

A head's scores do not change if its queries get a matrix and its keys the inverse, nor if all keys move
alike. Its values may have any basis and origin that the layer after the attention undoes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.attention import softmax_before
from neutrond._quantization.bases import Rows, basis_for_product, best_basis, rounding_loss
from neutrond._quantization.editing import Editor, operator_name, shape_of, size_of
from neutrond._quantization.expansion import may_expand
from neutrond._quantization.folding import as_affine
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, tied_layers
from neutrond._quantization.moves import mix_inputs, mix_results, only_moves, replay
from neutrond._quantization.turning import MOST_LOSS

aten = torch.ops.aten


@dataclass
class Attention:
    """The layers that only it reads or feeds, where it has such. Their channels are [head, channel]."""

    is_masked: bool
    size_of_keys: int
    size_of_values: int
    query: Layer | None = None
    key: Layer | None = None
    value: Layer | None = None
    output: Layer | None = None

    @property
    def rounded_tensors(self) -> dict[Node, int]:
        tensors = [self.query.node, self.key.node] if self.query and self.key else []
        tensors += [self.value.node, self.output.source] if self.value and self.output else []
        return {tensor: len(shape_of(tensor)) - 1 for tensor in tensors}


@dataclass(frozen=True)
class _Projection:
    """A product's operand that is some channels of a linear layer, as [batch and head, token, channel]."""

    product: Node
    position: int
    is_transposed: bool
    layer: Layer
    path: list[Node]
    factor: float
    channels: Tensor  # [head, channel]
    has_tokens_first: bool


def split_heads(job: Job) -> list[Attention]:
    edit, tied = job.edit, tied_layers(job.edit)
    found: list[tuple[Attention, Node, dict[str, _Projection | None]]] = []
    for product in edit.graph.nodes:
        softmax = softmax_before(product)
        if softmax is None or not may_expand(job, product):
            continue
        attention = Attention(softmax in job.masked, 0, shape_of(product)[-1])
        parts = {"value": _projection(job, product, 1, False, tied)}
        if scores := _product_before(softmax, attention.is_masked):
            attention.size_of_keys = shape_of(scores.all_input_nodes[0])[-1]
            parts["query"], parts["key"] = (_projection(job, scores, i, bool(i), tied) for i in (0, 1))
        found.append((attention, product, parts))

    whole = _wholly_split([part for _, _, parts in found for part in parts.values() if part])
    for attention, product, parts in found:
        for role, part in parts.items():
            if part and part.layer.node in whole:
                setattr(attention, role, _own_layer(edit, part))
        if attention.query and attention.key and attention.query.channels != attention.key.channels:
            attention.query = attention.key = None
        if attention.value:
            attention.output = _layer_after(job, product, attention.value.channels, tied)
    edit.finish()
    # One attention's output layer may have been another's projection.
    for attention, _, _ in found:
        attention.output = (
            attention.output if attention.output and not attention.output.node._erased else None
        )
    return [attention for attention, _, _ in found]


def turn_heads(job: Job, attentions: list[Attention], rows: dict[Node, Rows]) -> None:
    for attention in attentions:
        query, key, value, output = attention.query, attention.key, attention.value, attention.output
        if query and key and query.node in rows and key.node in rows:
            left, right = rows[query.node], rows[key.node]
            centred = right.less(right.mean)
            heads = torch.arange(query.channels).split(attention.size_of_keys)
            basis = torch.block_diag(*(basis_for_product(left.part(h), centred.part(h)) for h in heads))
            dual = torch.linalg.inv(basis).T
            loss = rounding_loss([left], basis) + rounding_loss([centred], dual)
            if loss < MOST_LOSS * rounding_loss([left, right]):
                key.shift(-right.mean)
                mix_results(query, basis)
                mix_results(key, dual)
                job.remedies |= dict.fromkeys((query.node, key.node), "a basis for each head")
        if value and output and value.node in rows and output.source in rows:
            plain = [rows[value.node], rows[output.source]]
            # Only weights that sum to 1 hand an offset on, and a row that is masked whole has none.
            origin = plain[0].mean * (not attention.is_masked)
            centred_pair = [tensor.less(origin) for tensor in plain]
            heads = torch.arange(value.channels).split(attention.size_of_values)
            bases = [best_basis([tensor.part(h) for tensor in centred_pair]) for h in heads]
            # The heads share one range, so each should fill it.
            peaks = [
                (centred_pair[0].values[:, h].double() @ b.T).abs().max()
                for h, b in zip(heads, bases, strict=True)
            ]
            basis = torch.block_diag(*(b * max(peaks) / peak for b, peak in zip(bases, peaks, strict=True)))
            if basis.isfinite().all() and rounding_loss(centred_pair, basis) < MOST_LOSS * rounding_loss(
                plain
            ):
                output.shift(output.weights()[0, :, :, 0] @ origin)
                mix_inputs(output, torch.linalg.inv(basis))
                value.shift(-origin)
                mix_results(value, basis)
                job.remedies[value.node] = "a basis for each head"


def _product_before(softmax: Node, is_masked: bool) -> Node | None:
    """The bmm whose rows are the softmax's, but for a mask, and are read by nothing else."""
    node = softmax.all_input_nodes[0]
    node = node.all_input_nodes[0] if is_masked else node
    while operator_name(node) == "reshape" and len(node.users) == 1:
        node = node.all_input_nodes[0]
    is_product = operator_name(node) == "bmm" and len(node.users) == 1 and len(node.all_input_nodes) == 2
    return node if is_product and shape_of(node)[-1] == shape_of(softmax)[-1] else None


def _linear(job: Job, node: Node, tied: set[Node]) -> Layer | None:
    layer = Layer.of(job.edit, node)
    return layer if layer and layer.is_linear and node not in tied and not job.stays_in_float(node) else None


def _projection(
    job: Job, product: Node, position: int, is_transposed: bool, tied: set[Node]
) -> _Projection | None:
    node, path, factor = product.all_input_nodes[position], [], 1.0
    while (layer := _linear(job, node, tied)) is None:
        terms = as_affine(job.edit, node)
        is_scaled = terms is not None and terms[1] is None and not terms[3].any()
        if not (is_scaled or only_moves(node)) or job.stays_in_float(node):
            return None
        path.append(node)
        factor *= float(terms[2]) if terms else 1
        node = terms[0] if terms else node.all_input_nodes[0]
    labels = torch.arange(size_of(node)).reshape(shape_of(node))
    for step in filter(only_moves, reversed(path)):
        labels = replay(step, labels)
    labels = labels.mT if is_transposed else labels
    rows, tokens = size_of(node) // layer.channels, labels.shape[1]
    if rows % tokens or len(labels) % (batch := rows // tokens):
        return None
    channels = labels[: len(labels) // batch, 0] % layer.channels
    plain = (torch.arange(rows)[:, None] * layer.channels + channels.flatten()).reshape(-1, *channels.shape)
    for has_tokens_first in (False, True):
        sizes, order = _arrangement(batch, tokens, has_tokens_first)
        if torch.equal(plain.unflatten(0, sizes).permute(order).reshape(labels.shape), labels):
            return _Projection(
                product, position, is_transposed, layer, path, factor, channels, has_tokens_first
            )
    return None


def _arrangement(batch: int, tokens: int, has_tokens_first: bool) -> tuple[list[int], list[int]]:
    """How a layer's rows split, and the order that then gives [batch, head, token, channel]."""
    return ([tokens, batch], [1, 2, 0, 3]) if has_tokens_first else ([batch, tokens], [0, 2, 1, 3])


def _wholly_split(parts: list[_Projection]) -> set[Node]:
    """The layers that these projections can replace, with no more channels."""
    found = set()
    for layer in {part.layer.node: part.layer for part in parts}.values():
        own = [part for part in parts if part.layer.node is layer.node]
        inside = {layer.node, *(node for part in own for node in part.path)}
        ends = {((part.path or [layer.node])[0], part.product) for part in own}
        is_closed = all(user in inside or (node, user) in ends for node in inside for user in node.users)
        if is_closed and sum(part.channels.numel() for part in own) <= layer.channels:
            found.add(layer.node)
    return found


def _own_layer(edit: Editor, part: _Projection) -> Layer:
    layer, operand = part.layer, part.product.all_input_nodes[part.position]
    tokens = shape_of(operand)[2 if part.is_transposed else 1]
    sizes, order = _arrangement(
        size_of(layer.node) // layer.channels // tokens, tokens, part.has_tokens_first
    )
    with edit.before(part.product, like=layer.node):
        chosen = edit.constant(part.channels.flatten())
        weight = edit(aten.index_select.default, layer.weight, 0, chosen)
        bias = layer.bias and edit(aten.index_select.default, layer.bias, -1, chosen)
        result = edit(aten.linear.default, layer.source, weight, bias)
        heads = edit.reshape(result, [*sizes, *part.channels.shape])
        order = [*order[:2], *reversed(order[2:])] if part.is_transposed else order
        moved = edit.reshape(edit.permute(heads, order), shape_of(operand))
    part.product.update_arg(part.position, moved)
    own = Layer(edit, result)
    if part.factor != 1:
        own.rescale(outputs=torch.full([own.channels], part.factor))
    return own


def _layer_after(job: Job, product: Node, width: int, tied: set[Node]) -> Layer | None:
    """The linear layer that alone reads the heads, side by side."""
    node, (batch, _, size) = product, shape_of(product)
    labels = (
        torch.arange(width).reshape(-1, 1, size).repeat(batch * size // width, 1, 1).expand(shape_of(node))
    )
    while len(node.users) == 1:
        (user,) = node.users
        if layer := _linear(job, user, tied):
            return layer if labels.shape[-1] == width and (labels == torch.arange(width)).all() else None
        if not only_moves(user):
            break
        node, labels = user, replay(user, labels)
    return None
