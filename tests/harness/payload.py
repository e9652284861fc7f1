"""Splits a delegate payload the way that NXP's runtime does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.harness.pte import DelegateCall, Tensor, require


@dataclass(frozen=True)
class Network:
    """The LiteRT model that a payload stands for.

    NPU input operand i is the model's input `input_ports[i]`, and likewise for outputs. None means port i.
    """

    litert: bytes
    input_ports: Sequence[int] | None = None
    output_ports: Sequence[int] | None = None


# Takes the backend id and the payload's bytes after the padded header.
Decoder = Callable[[str, bytes], Network]


def decode_reference(backend: str, body: bytes) -> Network:
    require(backend == "NeutronReferenceBackend", f"no decoder for the backend {backend}")
    return Network(body)


@dataclass(frozen=True)
class Operand:
    tensor: Tensor
    channels_last: bool

    @property
    def transposed_by_runtime(self) -> bool:
        return self.channels_last and self.tensor.contiguous and self.tensor.shape[-3] != 1

    def axes(self) -> tuple[int, ...]:
        """The order of the tensor's axes in the bytes that the NPU sees."""
        if not self.transposed_by_runtime:
            return self.tensor.dim_order
        *batch, channel, height, width = self.tensor.dim_order
        return (*batch, height, width, channel)

    def check(self) -> None:
        tensor, rank = self.tensor, len(self.tensor.shape)
        port = f"the port in tensor {tensor.index}"
        require(tensor.dtype == "int8", f"{port} is {tensor.dtype}")
        require(tensor.offset % 16 == 0, f"{port} is not aligned to 16 bytes")
        require(rank >= 3 or not self.channels_last, f"{port} has rank {rank} and the channels-last flag")
        may_be_channels_last = self.channels_last and rank > 3 and tensor.shape[-3] != 1
        require(
            tensor.contiguous or (may_be_channels_last and tensor.dim_order == (0, *range(2, rank), 1)),
            f"{port} has the dim order {tensor.dim_order}, which the runtime refuses for it",
        )


@dataclass(frozen=True)
class Payload:
    inputs: list[Operand]  # In the NPU's order.
    outputs: list[Operand]
    version: int
    body: bytes


def split(call: DelegateCall) -> Payload:
    input_count, output_count, input_arguments = call.payload[:3]
    count = input_count + output_count
    flags, places = call.payload[3 : 3 + count], call.payload[3 + count : 3 + 2 * count]
    arguments = [p if i < input_count else input_arguments + p for i, p in enumerate(places)]
    require(sorted(arguments) == list(range(len(call.arguments))), "the header's maps miss an argument")
    require(set(flags) <= {0, 1}, "a format flag is neither 0 nor 1")
    operands = [Operand(call.arguments[a], bool(flag)) for a, flag in zip(arguments, flags, strict=True)]
    for operand in operands:
        operand.check()
    header_size = 4 + 2 * count
    body = call.payload[header_size + -header_size % 16 :]
    return Payload(operands[:input_count], operands[input_count:], call.payload[header_size - 1], body)
