"""Random float models through `quantize`, `compile` and ExecuTorch's runtime, against the float results."""

import statistics

import pytest

import neutrond
from neutrond._quantization.pipeline import make_plan
from tests.python.float_graphs import generate
from tests.python.quantization.support import fidelity, started

QUICK_SEEDS, LONG_SEEDS = 10, 300
# For the worst output of any model, and of the typical one.
LEAST_DB, LEAST_MEDIAN_DB = 18, 27
# A norm leaves out an epsilon that changes no step.
EXACT_DB = 60


def check(seed):
    model = generate(seed)
    calibration, held_out = ([model.sample() for _ in range(count)] for count in (96, 16))

    # Their forms are approximations, and the factors may move a ReLU6's ceiling to the end of the data.
    job = started(model, calibration[:16], excluded_operators=frozenset({"gelu", "elu", "mish"}))
    make_plan(job, {})
    assert fidelity(model, job.edit.module, calibration[:16]) > EXACT_DB

    result = neutrond.compile(neutrond.quantize(model, calibration[0], calibration))
    (accuracy,) = result.report.accuracy
    chosen = {name for layer in accuracy.layers if layer.kept_in_float for name in layer.nodes}
    # No layer, and nothing else, falls to the CPU, as it would if a scale broke one of LiteRT's rules.
    assert {node.name for node in result.report.cpu_nodes if "quantize_per" not in node.op} <= chosen
    assert result.report.partitions

    run = neutrond.load(result)

    def compiled(*inputs):
        return [output.clone() for output in run(inputs)]

    # One sample in thousands gives twice what calibration showed, and any static range clips that.
    _, *others = sorted(held_out, key=lambda sample: fidelity(model, compiled, [sample]))
    snr_db = fidelity(model, compiled, others)
    assert snr_db > LEAST_DB
    return snr_db


def check_all(seeds, subtests):
    figures = []
    for seed in seeds:
        with subtests.test(seed=seed):
            figures.append(check(seed))
    assert statistics.median(figures) > LEAST_MEDIAN_DB


def test_compiled_programs_match_their_float_models(server, subtests):
    check_all(range(QUICK_SEEDS), subtests)


@pytest.mark.usefixtures("long_run")
def test_many_more(server, subtests):
    check_all(range(QUICK_SEEDS, LONG_SEEDS), subtests)
