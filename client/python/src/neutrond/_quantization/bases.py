"""Finds the basis in which tensors that share their channels lose least to rounding.

In the basis M, a tensor's range grows with its longest row |M x|, and its noise reaches the outputs through
the inverse of M. Both are balanced when M' M is the geometric mean of the gradients' covariance and the
inverse of the rows'. That shrinks the direction of an outlier token. A last turn evens out the channels.
"""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.editing import size_of
from neutrond._quantization.execution import Runner
from neutrond._quantization.job import Job
from neutrond._quantization.sensitivity import backpropagate, probes
from neutrond._quantization.statistics import ROUNDING_NOISE

# Of each tensor, this many rows are kept at random, and the longest beside them.
_RANDOM_ROWS, _LONGEST_ROWS = 640, 128
# The longest row is approached as this norm of their squared lengths.
_NORM = 4
_STEPS, _STEP_SIZE = 5, 0.4
# Every direction counts as this much of the average, and more where few rows were seen.
_LEAST_DAMPING, _DAMPING_FOR_FEW = 0.05, 1.0


@dataclass(frozen=True)
class Rows:
    """What the probes showed of one tensor."""

    values: Tensor  # [rows, channels]
    mean: Tensor
    gains: Tensor  # [channels, channels]: the loss from an error e in every row is e' G e.
    seen: int

    def part(self, channels: Tensor) -> "Rows":
        return Rows(
            self.values[:, channels], self.mean[channels], self.gains[channels][:, channels], self.seen
        )

    def less(self, offsets: Tensor) -> "Rows":
        return replace(self, values=self.values - offsets, mean=self.mean - offsets)


@dataclass
class _Tally:
    values: list[Tensor] = field(default_factory=list)
    total: Tensor | float = 0.0
    gains: Tensor | float = 0.0


def survey(job: Job, axes: dict[Node, int]) -> dict[Node, Rows]:
    """`axes` are those of the tensors' channels. Those without a finite effect are left out."""
    runner = Runner(job.edit)
    chosen = probes(job, runner)
    tallies: dict[Node, _Tally] = {}

    def visit(node: Node, values: Tensor, gradients: Tensor) -> None:
        if node in axes:
            rows, slopes = (t.movedim(1 + axes[node], -1).flatten(0, -2) for t in (values, gradients))
            share = len(values) / len(chosen)
            longest = rows.norm(dim=1).topk(min(math.ceil(_LONGEST_ROWS * share), len(rows))).indices
            kept = torch.cat([longest, torch.randperm(len(rows))[: math.ceil(_RANDOM_ROWS * share)]])
            tally = tallies.setdefault(node, _Tally())
            tally.values.append(rows[kept.unique()])
            tally.total += rows.mean(0) * share
            tally.gains += slopes.T @ slopes / len(chosen)

    for done, chunk in enumerate(chunks := runner.chunks(chosen, keeps_all=True) if axes else []):
        job.progress("choosing bases", done, len(chunks))
        backpropagate(job, runner, chunk, visit)
    found = {}
    for node, tally in tallies.items():
        values, gains = torch.cat(tally.values), torch.as_tensor(tally.gains)
        seen = len(set(chosen)) * size_of(node) // values.shape[1]
        if values.square().sum().isfinite() and gains.isfinite().all() and values.any() and gains.any():
            found[node] = Rows(values, torch.as_tensor(tally.total), gains, seen)
    return found


def rounding_loss(tensors: list[Rows], basis: Tensor | None = None) -> float:
    if basis is None:
        terms = [(rows.values, rows.gains.trace()) for rows in tensors]
    else:
        noise = torch.linalg.inv(basis.T @ basis)
        terms = [(rows.values @ basis.T.float(), (rows.gains * noise).sum()) for rows in tensors]
    return ROUNDING_NOISE * sum(float(x.max() - x.min()) ** 2 * float(gain) for x, gain in terms)


def best_basis(tensors: list[Rows]) -> Tensor:
    """Scaled so that the longest row keeps about its length."""
    width = tensors[0].values.shape[1]
    basis = torch.eye(width, dtype=torch.float64)
    logits = [torch.zeros(len(rows.values)) for rows in tensors]
    for step in range(_STEPS):
        noise = torch.linalg.inv(basis.T @ basis)
        spread, gains, plain = torch.zeros(3, width, width, dtype=torch.float64)
        for i, rows in enumerate(tensors):
            lengths = (rows.values @ basis.T.float() if step else rows.values).square().sum(1)
            if step:
                # Small steps, since a direction that is shrunk loses the weight that made it so.
                logits[i] = logits[i].lerp((_NORM - 1) * lengths.clamp(min=1e-30).log(), _STEP_SIZE)
            weights, gain = logits[i].softmax(0), (rows.gains * noise).sum()
            spread += gain * (rows.values.T * weights) @ rows.values
            gains += (weights @ lengths).double() * rows.gains
            plain += gain * rows.values.square().sum(1).median() / width
        damping = _damping(tensors)
        basis = _balanced(spread + damping * plain.diagonal().diag(), _damped(gains, damping))
    rows_seen = torch.cat([rows.values for rows in tensors])
    return basis * float(rows_seen.norm(dim=1).max() / (rows_seen @ basis.T.float()).norm(dim=1).max())


def basis_for_product(left: Rows, right: Rows) -> Tensor:
    """For the left operand of a product. With its inverse on the right one, both have the same covariance."""
    damping = _damping([left, right])
    return _balanced(
        *(_damped(x.T @ x / len(x), damping) for x in (left.values.double(), right.values.double()))
    )


def mixing(width: int) -> Tensor:
    """The Hartley transform with random signs: a rotation that spreads each channel evenly over all."""
    angles = torch.outer(*[torch.arange(width, dtype=torch.float64)] * 2) * (2 * math.pi / width)
    return (angles.cos() + angles.sin()) * (torch.randint(2, (width,)) * 2 - 1) / math.sqrt(width)


def _damping(tensors: list[Rows]) -> float:
    return _LEAST_DAMPING + _DAMPING_FOR_FEW * tensors[0].values.shape[1] / max(rows.seen for rows in tensors)


def _damped(matrix: Tensor, damping: float) -> Tensor:
    return matrix + damping * matrix.diagonal().mean() * torch.eye(len(matrix))


def _balanced(spread: Tensor, gains: Tensor) -> Tensor:
    """M, such that M S M' equals G in the basis of the inverse of M."""
    root = torch.linalg.cholesky(_damped(spread, 1e-6))
    sizes, directions = torch.linalg.eigh(root.T @ gains @ root)
    scaled = (directions * sizes.clamp(min=1e-12 * float(sizes[-1])) ** 0.25).T
    basis: Tensor = torch.linalg.solve_triangular(root, scaled, upper=False, left=False)
    return mixing(len(spread)) @ basis
