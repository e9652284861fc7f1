"""Models that look at their tensors' values, which torch.export alone cannot trace."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import neutrond
from tests.python.models import signal_to_noise


class Reader(nn.Module):
    def __init__(self, body: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.body, self.layer = body, nn.Linear(6, 6)
        self.sizes, self.calls = nn.Buffer(torch.tensor([2, 3])), nn.Buffer(torch.zeros(1))
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self, self.layer(x))


@pytest.mark.parametrize(
    "body",
    [
        # As torchvision's Normalize does.
        lambda m, x: -x if (torch.as_tensor([0.2, 0.3]) == 0).any() else x / 0.2,
        # As onnx2torch's Reshape, Slice and Pad do.
        lambda m, x: x if torch.any(m.sizes == 0) else x.reshape(torch.Size(m.sizes)),
        lambda m, x: torch.cat([x[:, end - 2 : end] for end in m.sizes], int(m.sizes.numpy()[0]) - 1),
        lambda m, x: nn.functional.pad(x, (m.sizes - 1).tolist()) if m.sizes[0] else x,
    ],
)
def test_constants_may_be_read(body: Any) -> None:
    model, samples = Reader(body), list(torch.randn(24, 1, 6))
    quantized = neutrond.quantize(model, samples[0], samples).module()
    with torch.no_grad():
        assert signal_to_noise(*(torch.stack(list(map(f, samples))) for f in (model, quantized))) > 30


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: x if x.sum() > 0 else -x,
        lambda m, x: x if m.calls.add_(1) < 5 else -x,
        lambda m, x: x if torch.rand(1) < 2 else -x,
        lambda m, x: x if ((z := torch.zeros(2))[:1].copy_(x[0, :1]), z)[1].sum() > 0 else -x,
        lambda m, x: x if torch.tensor(x[0].tolist()).sum() > 0 else -x,
    ],
)
def test_a_branch_that_may_go_either_way_is_refused(body: Any) -> None:
    model, example = Reader(body), torch.randn(1, 6)
    with pytest.raises(neutrond.ModelError, match="cannot trace the model"):
        neutrond.quantize(model, example, [example])
    assert not model.calls


@pytest.mark.parametrize("example", [torch.ones(1, 5), [torch.ones(1, 6), torch.tensor([7])]])
def test_an_example_that_does_not_fit_is_named(example: Any) -> None:
    with pytest.raises(neutrond.OptionError, match="cannot run on `example_inputs`"):
        neutrond.quantize(nn.Linear(6, 2).eval(), example, [example])
