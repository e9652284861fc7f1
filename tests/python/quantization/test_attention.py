"""Attention in its usual spellings, with masks."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from tests.python.models import seeded
from tests.python.quantization.support import expanded, fidelity, function, nodes, on_npu

TOKENS, WIDTH = 8, 16
FUTURE = torch.ones(TOKENS, TOKENS).triu(1)
BIAS = torch.linspace(-2, 2, TOKENS * TOKENS).reshape(TOKENS, TOKENS)
LOWEST = torch.finfo(torch.float32).min
ROW = (torch.arange(TOKENS) == 1)[:, None].expand(-1, TOKENS) * LOWEST
# What the CPU may do to a mask before the NPU starts.
HEAVY = {"bmm", "addmm", "mm", "_softmax", "exp", "native_layer_norm", "gelu"}


def with_padding(build, count=48):
    """The second input has ones, and then zeros for the padding."""
    model, samples = seeded(build, (1, TOKENS, WIDTH), count=count)
    return model, [(x, (torch.arange(TOKENS) < 2 + i % 7).float()[None]) for i, (x,) in enumerate(samples)]


def heads(attend):
    """`attend` takes q, k and v as [1, 2, tokens, 8], and the padding as [1, 1, 1, tokens]."""

    def body(qkv, out, x, kept):
        q, k, v = (3 * qkv(x)).view(1, TOKENS, 3, 2, 8).permute(2, 0, 3, 1, 4)
        return out(attend(q, k, v, kept[:, None, None]).transpose(1, 2).flatten(2))

    return function(body, lambda: nn.Linear(WIDTH, 3 * WIDTH), lambda: nn.Linear(WIDTH, WIDTH))


def by_hand(mask):
    return heads(lambda q, k, v, kept: mask(q @ k.mT / 4, kept).softmax(-1) @ v)


def module(call, build=lambda: nn.MultiheadAttention(WIDTH, 2, batch_first=True)):
    return function(call, build)


def sdpa(**options):
    return heads(lambda q, k, v, kept: F.scaled_dot_product_attention(q, k, v, **options))


SPELLINGS = {
    "no mask": sdpa(scale=0.2),
    "causal": sdpa(is_causal=True),
    "a constant bias": sdpa(attn_mask=BIAS),
    "a bias and a mask in one": sdpa(attn_mask=BIAS.masked_fill(FUTURE.bool(), -math.inf)),
    "a boolean input": heads(lambda q, k, v, kept: F.scaled_dot_product_attention(q, k, v, kept > 0)),
    "queries that are masked whole": heads(
        lambda q, k, v, kept: F.scaled_dot_product_attention(q, k, v, kept * kept.mT > 0)
    ),
    "grouped queries": heads(
        lambda q, k, v, kept: F.scaled_dot_product_attention(q, k[:, :1], v[:, :1], kept > 0, enable_gqa=True)
    ),
    "repeated keys": heads(
        lambda q, k, v, kept: (q @ k[:, :1].expand(-1, 2, -1, -1).mT / 4).softmax(-1) @ v[:, 1:]
    ),
    "einsum": heads(
        lambda q, k, v, kept: torch.einsum(
            "b h i j, b h j d -> b h i d", (torch.einsum("...id,...jd->...ij", q, k) / 4).softmax(-1), v
        )
    ),
    "added": by_hand(lambda s, kept: s + kept.log()),
    "the lowest float": by_hand(lambda s, kept: s + (1 - kept) * LOWEST),
    "subtracted, and scaled after": by_hand(lambda s, kept: (s - 1e4 * (1 - kept)) / 2),
    "filled twice": by_hand(
        lambda s, kept: s.masked_fill(kept == 0, -1e9).masked_fill(FUTURE.bool(), -math.inf)
    ),
    "where": by_hand(lambda s, kept: torch.where(kept > 0, s, -1e9)),
    "filled rows": by_hand(lambda s, kept: s.masked_fill(kept * kept.mT == 0, -1e9)),
    "rows with a mild mask": by_hand(lambda s, kept: s - 1e3 * (1 - kept * kept.mT)),
    "left padding at the lowest float": heads(
        lambda q, k, v, kept: F.scaled_dot_product_attention(q, k, v, (kept + FUTURE).clamp(max=1) * LOWEST)
    ),
    "a bias far below 0": heads(
        lambda q, k, v, kept: F.scaled_dot_product_attention(q, k, v, BIAS * kept - 20)
    ),
    "rows at minus infinity beside rows at the lowest float": heads(
        lambda q, k, v, kept: F.scaled_dot_product_attention(
            q, k, v, (1 - (1 - kept.mT) * (ROW.roll(-2, 0) < 0)).log() + ROW
        )
    ),
    "a mild fill": by_hand(lambda s, kept: s.masked_fill(kept == 0, -100)),
    "filled, and scaled after": by_hand(lambda s, kept: (4 * s).masked_fill(kept == 0, -1e3) / 4),
    "filled, with a computed bias after": heads(
        lambda q, k, v, kept: ((q @ k.mT / 4).masked_fill(kept == 0, -1e9) + q).softmax(-1) @ v
    ),
    "less the largest": by_hand(
        lambda s, kept: (t := s.masked_fill(kept == 0, -math.inf)) - t.amax(-1, keepdim=True).detach()
    ),
    "weights that are zeroed": heads(
        lambda q, k, v, kept: (
            ((q @ k.mT / 4).masked_fill(hidden := kept * kept.mT == 0, -math.inf).softmax(-1)).masked_fill(
                hidden, 0
            )
            @ v
        )
    ),
    "padding that is zeroed before a layer": function(
        lambda a, b, x, kept: b(a(x).masked_fill(kept[..., None] == 0, 0)),
        *[lambda: nn.Linear(WIDTH, WIDTH)] * 2,
    ),
    "scores that are an input": module(
        lambda a, x, kept: a(x.masked_fill(kept[..., None] == 0, -1e9).softmax(1)),
        lambda: nn.Linear(WIDTH, 4, False),
    ),
    "an activation that is no mask": function(
        lambda a, n, x, kept: (a(y := n(x)) + y).softmax(-1),
        lambda: nn.Linear(WIDTH, WIDTH),
        lambda: nn.LayerNorm(WIDTH),
    ),
    "a whole transformer": module(
        lambda a, x, kept: a(x, 2 * x, src_key_padding_mask=kept == 0, memory_key_padding_mask=kept == 0),
        lambda: nn.Transformer(WIDTH, 2, 1, 1, 32, batch_first=True),
    ),
    "the module": module(
        lambda a, x, kept: a(x, x, x, key_padding_mask=kept == 0, attn_mask=FUTURE.bool())[0]
    ),
    "the module with its weights": module(lambda a, x, kept: a(x, x, x, key_padding_mask=kept == 0)),
    "cross attention": module(lambda a, x, kept: a(x[:, :3], x, x, kept == 0, need_weights=False)[0]),
    "pooling": module(
        lambda a, x, kept: (a(x).masked_fill(kept[..., None] == 0, -1e9).softmax(1) * x).sum(1),
        lambda: nn.Linear(WIDTH, 1),
    ),
    "an encoder layer": module(
        lambda a, x, kept: a(x, src_key_padding_mask=kept == 0),
        lambda: nn.TransformerEncoderLayer(WIDTH, 2, 32, activation="gelu", batch_first=True),
    ),
    "a decoder layer": module(
        lambda a, x, kept: a(x, 2 * x, tgt_mask=FUTURE.bool(), memory_key_padding_mask=kept == 0),
        lambda: nn.TransformerDecoderLayer(WIDTH, 2, 32, batch_first=True, norm_first=True),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_it_is_one_partition_and_close_to_float(name, server):
    model, samples = with_padding(SPELLINGS[name])
    assert fidelity(model, expanded(model, samples).edit.module, samples) > 45
    on_cpu, decibels = on_npu(model, samples)
    assert not on_cpu & HEAVY
    assert decibels > 22


@pytest.mark.parametrize("name", ["a boolean input", "the lowest float", "filled twice"])
def test_a_masked_token_has_exactly_no_weight_however_large_it_is(name, server):
    model, samples = with_padding(SPELLINGS[name])
    run = neutrond.load(neutrond.compile(neutrond.quantize(model, samples[0], samples)))
    x, kept = samples[2]
    plain = run((x, kept))[0].clone()
    for factor in (0, -1, 50):
        changed = torch.where(kept[..., None] > 0, x, factor * x)
        assert torch.equal(run((changed, kept))[0][kept > 0], plain[kept > 0])


def test_a_mask_works_though_calibration_masked_nothing(server):
    model, samples = with_padding(SPELLINGS["the lowest float"])
    with pytest.warns(UserWarning, match="constant"):
        program = neutrond.quantize(model, samples[0], [(x, torch.ones_like(kept)) for x, kept in samples])
    assert fidelity(model, program.module(), samples) > 15


def test_heads_get_bases_where_queries_and_keys_are_uneven():
    def build():
        model = sdpa()()
        qkv = next(layer for layer in model.modules() if isinstance(layer, nn.Linear))
        with torch.no_grad():
            qkv.weight[[0, WIDTH + 1]] *= 20
            qkv.weight[[1, WIDTH]] /= 20
            qkv.bias[2 * WIDTH :] += 10
        return model

    model, samples = with_padding(build)
    job = expanded(model, samples)
    assert list(job.remedies.values()).count("a basis for each head") == 3
    assert fidelity(model, job.edit.module, samples) > 60


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("bij,bjk->bki", (2, 3, 4), (2, 4, 5)),
        ("bnhd,hdc->bnc", (1, 3, 2, 4), (2, 4, 5)),
        ("...d,...d->...", (2, 3, 4), (2, 3, 4)),
        ("bhid,bjd->bhij", (2, 2, 3, 4), (2, 5, 4)),
    ],
)
def test_einsum_is_a_matrix_product(equation, left, right):
    model, samples = seeded(function(lambda a, b: torch.einsum(equation, a, b)), left, right)
    job = expanded(model, samples)
    assert nodes(job, "bmm")
    assert fidelity(model, job.edit.module, samples) > 100


def test_an_embedding_keeps_the_rows_that_calibration_never_looked_up():
    model = nn.Sequential(nn.Embedding(64, WIDTH), nn.Linear(WIDTH, 4, bias=False)).eval()
    with torch.no_grad():
        model[0].weight[63] = 0
        model[0].weight[63, 0], model[1].weight[:, 0] = 12, model[1].weight[:, 0] / 8
    samples = [(torch.randint(60, (1, 6), generator=torch.Generator().manual_seed(i)),) for i in range(32)]
    program = neutrond.quantize(model, samples[0], samples)
    assert fidelity(model, program.module(), [(torch.full((1, 6), 63),)]) > 15


def test_layers_share_their_mask():
    layer = lambda: nn.TransformerEncoderLayer(WIDTH, 2, 32, batch_first=True)  # noqa: E731
    build = module(
        lambda a, x, kept: a(x, src_key_padding_mask=kept == 0),
        lambda: nn.TransformerEncoder(layer(), 3, enable_nested_tensor=False),
    )
    assert len(nodes(expanded(*with_padding(build, count=8)), "gt")) == 1


def test_a_mask_that_the_model_builds_from_nothing_is_a_constant(server):
    def windows(s, kept):
        regions = s.new_zeros(TOKENS)
        regions[5:] = 1
        return s + (regions[None] != regions[:, None]) * -100.0

    assert on_npu(*with_padding(by_hand(windows)))[0] <= {"quantize_per_tensor", "dequantize_per_tensor"}
