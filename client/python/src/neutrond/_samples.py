"""Users' data, in the forms that they have it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils import _pytree as pytree

from neutrond._errors import OptionError

# Which part of an item is the model's input: an index or a key, several of them, or a function of the item.
Part: TypeAlias = int | str | Sequence[int | str] | Callable[[Any], Any] | None


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    converted: tuple[Any, ...] = pytree.tree_map_only(
        np.ndarray, lambda a: torch.from_numpy(a.copy()), arguments
    )
    return converted


def each_sample(
    samples: Iterable[Any], example: Sequence[Any], names: Sequence[str] = (), part: Part = None
) -> Iterator[tuple[Any, ...]]:
    """Yields arguments like `example`, which are called `names`.

    A larger batch is cut into samples, and its remainder is dropped.
    """
    if isinstance(samples, torch.Tensor | np.ndarray | Mapping):
        samples = [samples]
    for number, sample in enumerate(samples):
        label = f"Sample {number}"
        arguments = in_order(_part_of(sample, part, label), example, names, {}, label)
        yield from _rows(arguments, example, label, "If a loader yields labels too, pass inputs=0.")


def each_sequence(
    sequences: Iterable[Any],
    example: Sequence[Any],
    names: Sequence[str],
    part: Part,
    state: Collection[int],
) -> Iterator[list[tuple[Any, ...]]]:
    """Each is a list of steps. Larger batches are sequences side by side.

    `state` has positions among the flattened inputs. Only a first step need give such an argument.
    """
    advice = "With state, each item is a sequence of steps, and each step has the model's arguments."
    owners = [i for i, argument in enumerate(example) for _ in pytree.tree_leaves(argument)]
    carried = set(owners) - {owner for position, owner in enumerate(owners) if position not in state}
    for number, sequence in enumerate(sequences):
        if isinstance(sequence, Mapping) or not isinstance(sequence, Iterable):
            raise OptionError(f"Sequence {number} is a {type(sequence).__name__}. {advice}")
        steps: list[list[tuple[Any, ...]]] = []
        first: dict[int, Any] = {}
        for index, step in enumerate(sequence):
            label = f"Step {index} of sequence {number}"
            arguments = in_order(_part_of(step, part, label), example, names, first, label)
            steps.append(list(_rows(arguments, example, label, advice)))
            first = first or {i: given for i, given in enumerate(arguments) if i in carried}
            if len(steps[-1]) != len(steps[0]):
                raise OptionError(f"{label} has another batch size than the first.")
        yield from map(list, zip(*steps, strict=True))


def _part_of(item: Any, part: Part, label: str) -> Any:
    if part is None or callable(part):
        return part(item) if part else item
    if not isinstance(item, tuple | list | Mapping):
        raise OptionError(f"{label} is a {type(item).__name__}, which has no part {part!r}. Omit `inputs`.")
    whole: Any = item
    try:
        return whole[part] if isinstance(part, int | str) else tuple(whole[key] for key in part)
    except (LookupError, TypeError):
        keys = list(item) if isinstance(item, Mapping) else list(range(len(item)))
        raise OptionError(f"`inputs` is {part!r}, but {label.lower()} has the parts {keys}.") from None


def in_order(
    sample: Any, example: Sequence[Any], names: Sequence[str], known: Mapping[int, Any], label: str
) -> tuple[Any, ...]:
    """`known` are arguments that the sample need not give."""
    takes_dictionary = len(example) == 1 and isinstance(example[0], Mapping)
    if isinstance(sample, Mapping) and takes_dictionary and not set(names) & set(sample) - set(example[0]):
        sample = {key: sample[key] for key in example[0] if key in sample}
    elif isinstance(sample, Mapping):
        # Other keys, such as labels, are left out. A flag has the value that was exported.
        flags = {i: flag for i, flag in enumerate(example) if isinstance(flag, int | float | str | None)}
        given = flags | {i: sample[name] for i, name in enumerate(names) if name in sample} | dict(known)
        if len(given) < len(example):
            raise OptionError(
                f"{label} has the keys {list(sample)}, but the model takes {list(names)}. Use those, or say "
                "with `inputs` which keys to pass."
            )
        sample = [given[i] for i in range(len(example))]
    arguments = list(as_arguments(sample))
    if len(arguments) + len(known) == len(example):
        for position in sorted(known):
            arguments.insert(position, None)
    return tuple(known.get(i, argument) for i, argument in enumerate(arguments))


def checked_example(given: tuple[Any, ...], traced: tuple[Any, ...]) -> tuple[Any, ...]:
    """A program's shapes are fixed, so a user's example for it must be one of its samples."""
    rows = _rows(given, traced, "The example", "Pass None, since a program has its own.")
    for row in rows:
        return row
    raise OptionError(
        "The example has a smaller batch than the program. Export it for the batch that you need."
    )


def _rows(
    arguments: tuple[Any, ...], example: Sequence[Any], label: str, advice: str
) -> Iterator[tuple[Any, ...]]:
    wanted, nesting = pytree.tree_flatten(tuple(example))
    paths = [path for path, _ in pytree.tree_leaves_with_path(tuple(example))]
    found = dict(pytree.tree_leaves_with_path(arguments))
    # A dictionary's keys may come in any order.
    given = [found[path] for path in paths] if found.keys() == set(paths) else list(found.values())
    if len(given) != len(wanted):
        raise OptionError(f"{label} has {len(given)} items, but the model takes {len(wanted)}. {advice}")
    columns = [_pieces(leaf, like, label) for leaf, like in zip(given, wanted, strict=True)]
    counts = {len(column) for column in columns if column is not None}
    if len(counts) > 1:
        raise OptionError(f"The tensors of {label.lower()} have different batch sizes.")
    for row in range(max(counts, default=1)):
        leaves = [
            leaf if column is None else column[row] for leaf, column in zip(given, columns, strict=True)
        ]
        yield tuple(pytree.tree_unflatten(leaves, nesting))


def _pieces(given: Any, like: Any, label: str) -> list[torch.Tensor] | None:
    if not isinstance(like, torch.Tensor):
        if isinstance(given, int | float | str) and given != like:
            raise OptionError(f"{label} gives {given!r} where the model was exported for {like!r} only.")
        return None
    if isinstance(given, torch.Tensor) and given.dtype == like.dtype:
        if like.is_floating_point() and given.isnan().any():
            raise OptionError(f"{label} holds NaN. Remove it from the data.")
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
    raise OptionError(f"{label} is {found}, but the model takes {like.dtype} {list(like.shape)}.")
