"""Users' data, in the forms that they have it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from neutrond._errors import OptionError


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    converted: tuple[Any, ...] = pytree.tree_map_only(
        np.ndarray, lambda a: torch.from_numpy(a.copy()), arguments
    )
    return converted


def each_sample(samples: Iterable[Any], example: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Yields arguments like `example`. A larger batch is cut into samples, and its remainder is dropped."""
    wanted, nesting = pytree.tree_flatten(tuple(example))
    paths = [path for path, _ in pytree.tree_leaves_with_path(tuple(example))]
    if isinstance(samples, torch.Tensor | np.ndarray):
        samples = [samples]
    for number, sample in enumerate(samples):
        found = dict(pytree.tree_leaves_with_path(as_arguments(sample)))
        # A dictionary's keys may come in any order.
        given = [found[path] for path in paths] if found.keys() == set(paths) else list(found.values())
        if len(given) != len(wanted):
            raise OptionError(
                f"Sample {number} has {len(given)} items, but the model takes {len(wanted)}. If a loader "
                "yields labels too, pass (inputs for inputs, _ in loader)."
            )
        columns = [_pieces(leaf, like, number) for leaf, like in zip(given, wanted, strict=True)]
        counts = {len(column) for column in columns if column is not None}
        if len(counts) > 1:
            raise OptionError(f"The tensors of sample {number} have different batch sizes.")
        for row in range(max(counts, default=1)):
            leaves = [
                leaf if column is None else column[row] for leaf, column in zip(given, columns, strict=True)
            ]
            yield tuple(pytree.tree_unflatten(leaves, nesting))


def _pieces(given: Any, like: Any, number: int) -> list[torch.Tensor] | None:
    if not isinstance(like, torch.Tensor):
        return None
    if isinstance(given, torch.Tensor) and given.dtype == like.dtype:
        if like.is_floating_point() and given.isnan().any():
            raise OptionError(f"Sample {number} holds NaN. Remove it from the data.")
        if given.shape == like.shape:
            whole = [given]
        elif like.shape == (1, *given.shape):
            whole = [given[None]]
        elif given.dim() == like.dim() and given.shape[1:] == like.shape[1:]:
            whole = [piece for piece in given.split(like.shape[0]) if piece.shape == like.shape]
        else:
            whole = None
        if whole is not None:
            # The graph was traced for the example's strides, and may write to its inputs.
            return [torch.empty_like(like).copy_(piece.detach()) for piece in whole]
    found = (
        f"{given.dtype} {list(given.shape)}"
        if isinstance(given, torch.Tensor)
        else f"a {type(given).__name__}"
    )
    raise OptionError(f"Sample {number} is {found}, but the model takes {like.dtype} {list(like.shape)}.")
