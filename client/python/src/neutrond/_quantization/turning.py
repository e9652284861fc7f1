"""Gives residual streams the bases in which int8 holds their outlier channels and tokens.

Factors for each channel cannot pass a norm's sum of squares. So each norm gets a layer that gives it the rows
as they were, only turned, and it scales the rows in the new basis by what it measures on those.
"""

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.bases import Rows, best_basis, mixing, rounding_loss
from neutrond._quantization.cost import (
    CYCLES_PER_ELEMENT_WRITTEN,
    CYCLES_PER_MULTIPLY_ACCUMULATE,
    Budget,
    cycles_of,
)
from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.expansion import expanding
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, is_affine
from neutrond._quantization.moves import mix_inputs, mix_results, mixed
from neutrond._quantization.norms import centring
from neutrond._quantization.streams import Stream

# The loss must fall to this share, since a basis also blurs what factors could mend.
MOST_LOSS = 0.7
# Finding a basis takes time with the cube of this.
WIDEST = 1536


def rounded_tensors(stream: Stream) -> dict[Node, int]:
    return {node: stream.axes[node] for node in (*stream.writers, *stream.sums, *stream.norms)}


def turn_streams(job: Job, streams: list[Stream], rows: dict[Node, Rows]) -> dict[Node, Node]:
    """Returns the rows that their norms must measure. The graph is right again once those are expanded."""
    options = []
    for stream in streams:
        if tensors := [rows[node] for node in rounded_tensors(stream) if node in rows]:
            basis = best_basis(tensors)
            options.append((stream, basis, rounding_loss(tensors), rounding_loss(tensors, basis)))
    budget = Budget(sum(min(losses) for _, _, *losses in options), cycles_of(job.edit, job.edit.graph.nodes))
    measured: dict[Node, Node] = {}
    for stream, basis, before, after in options:
        if after < MOST_LOSS * before and budget.is_worth(before - after, _added_cycles(job, stream)):
            measured |= _turn(job, stream, basis)
    return measured


def _added_cycles(job: Job, stream: Stream) -> float:
    entrances = sum(size_of(tensor) for tensor, _ in stream.entrances if not job.edit.is_constant(tensor))
    widened = [node for node in (*stream.writers, *stream.readers) if is_affine(node)]
    products = stream.width * (entrances + sum(map(size_of, (*stream.norms, *widened))))
    return CYCLES_PER_MULTIPLY_ACCUMULATE * products + CYCLES_PER_ELEMENT_WRITTEN * entrances


def _turn(job: Job, stream: Stream, basis: Tensor) -> dict[Node, Node]:
    edit, inverse = job.edit, torch.linalg.inv(basis)
    for node, norm in stream.readers.items():
        mix_inputs(Layer(edit, node).as_dense(), centring(norm) @ inverse if norm else inverse)
    with edit.before(next(node for node in edit.graph.nodes if node in stream.axes)):
        matrix = edit.constant(basis.float())
    for node in stream.writers:
        if operator_name(node) == "embedding":
            with edit.before(node):
                node.update_arg(0, mixed(edit, node.all_input_nodes[0], -1, matrix))
        else:
            mix_results(Layer(edit, node).as_dense(), basis)
        job.remedies[node] = "the residual stream in a basis that evens out its outliers"
    for tensor, node in stream.entrances:
        with edit.before(node):
            node.replace_input_with(
                tensor, mixed(edit, tensor, stream.axes[node] - len(shape_of(node)), matrix)
            )

    measured, weights = {}, {}
    turn = mixing(stream.width)
    for norm in [node for node in edit.graph.nodes if node in stream.norms]:
        with expanding(job, norm, "norm"):
            # All norms of a kind share these, so they are stored once.
            if norm.target not in weights:
                weights[norm.target] = edit.constant((turn @ centring(norm) @ inverse).float())
            measured[norm] = mixed(edit, norm.all_input_nodes[0], -1, weights[norm.target])
    return measured
