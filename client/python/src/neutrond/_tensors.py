"""PyTorch tensors as ExecuTorch stores them."""

from collections.abc import Sequence

import torch

SCALAR_TYPES = {
    torch.uint8: 0,
    torch.int8: 1,
    torch.int16: 2,
    torch.int32: 3,
    torch.int64: 4,
    torch.float16: 5,
    torch.float32: 6,
    torch.float64: 7,
    torch.bool: 11,
    torch.bfloat16: 15,
    torch.uint16: 27,
    torch.uint32: 28,
    torch.uint64: 29,
}
DTYPES = {code: dtype for dtype, code in SCALAR_TYPES.items()}


def dim_order_of(tensor: torch.Tensor) -> list[int]:
    """With sizes of 1 several orders fit. Kernels compare them literally, so choose as ExecuTorch does."""
    rank, strides = tensor.dim(), tensor.stride()
    contiguous = list(range(rank))
    order = sorted(contiguous, key=lambda axis: -strides[axis])
    if order == contiguous or 0 in strides or tensor.numel() == 0:
        return contiguous
    if rank in (4, 5) and tensor.movedim(1, -1).is_contiguous():
        return [0, *range(2, rank), 1]
    return contiguous if tensor.is_contiguous() else order


def to_bytes(tensor: torch.Tensor, dim_order: Sequence[int]) -> bytes:
    dense = tensor.detach().cpu().permute(tuple(dim_order)).reshape(-1)
    return dense.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()


def from_bytes(
    data: bytes, dtype: torch.dtype, shape: Sequence[int], dim_order: Sequence[int]
) -> torch.Tensor:
    flat = torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)
    stored = flat.reshape([shape[axis] for axis in dim_order])
    return stored.permute([dim_order.index(axis) for axis in range(len(shape))])
