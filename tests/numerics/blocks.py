"""The blocks that memory-heavy networks are made of. Each takes and gives codes."""

from tests.numerics import layers
from tests.numerics.graph import UNIT, Value
from tests.numerics.layers import conv, linear
from tests.numerics.quantized import call, move, q, symmetric


def relu(real: Value) -> Value:
    return q(call("relu", real))


def add(a: Value, b: Value) -> Value:
    return q(call("add.Tensor", a, b))


def squeeze_excite(x: Value) -> Value:
    mean = move("mean.dim", x, list(range(2, x.rank)), True)
    gate = q(call("sigmoid", conv(relu(conv(mean, 4)), x.shape[1])), UNIT)
    return q(call("mul.Tensor", x, gate))


def bottleneck(
    x: Value, wide: int, kernel: int = 3, stride: int = 1, dilation: int = 1, gated: bool = False
) -> Value:
    """As in MobileNetV2, for an image or a sequence."""
    y = relu(conv(relu(conv(x, wide)), wide, kernel, stride, dilation * (kernel // 2), dilation, groups=wide))
    y = q(conv(squeeze_excite(y) if gated else y, x.shape[1]))
    return add(x, y) if y.shape == x.shape else y


def joined(parts: list[Value], axis: int) -> Value:
    return q(call("cat", [q(part, parts[0].grid) for part in parts], axis), parts[0].grid)


def fire(x: Value, wide: int) -> Value:
    """As in SqueezeNet, with a pool."""
    both = joined([relu(conv(x, wide)), relu(conv(x, wide, 3, 1, 1))], 1)
    return q(conv(move("max_pool2d_with_indices", both, [3, 3], [2, 2], [1, 1]), x.shape[1]))


def hourglass(x: Value, wide: int, bilinear: bool = False) -> Value:
    """Down and up again, past a skip connection. Height and width must be even."""
    skip = relu(conv(x, wide, 3, 1, 1))
    low = relu(conv(move("avg_pool2d", skip, [2, 2]), wide, 3, 1, 1))
    size = skip.shape[2:]
    if bilinear:
        high = move("upsample_bilinear2d.vec", low, size, False, None)
    else:
        high = move("upsample_nearest2d.vec", low, size, None)
    return q(conv(joined([skip, high], 1), x.shape[1], 3, 1, 1))


def causal(x: Value, wide: int, dilation: int) -> Value:
    """As in a temporal convolutional network."""
    past = move("constant_pad_nd", relu(conv(x, wide)), [2 * dilation, 0], 0.0)
    return add(x, q(conv(relu(conv(past, wide, 3, 1, 0, dilation)), x.shape[1])))


def attention(x: Value, heads: int, size: int = 4) -> Value:
    """Over [tokens, features]."""
    tokens, features = x.shape

    def by_head(order: list[int]) -> Value:
        real = linear(x, heads * size)
        return move("permute_copy", move("view_copy", q(real, symmetric(real)), [tokens, heads, size]), order)

    scores = q(call("bmm", by_head([1, 0, 2]), by_head([1, 2, 0])))
    real = call("exp", q(call("sub.Tensor", scores, move("amax", scores, [2], True))))
    mixed = move("permute_copy", q(call("bmm", q(real, symmetric(real)), by_head([1, 0, 2]))), [1, 0, 2])
    return add(x, q(linear(q(layers.view(mixed, [tokens, heads * size]), mixed.grid), features)))
