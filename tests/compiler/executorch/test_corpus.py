"""Each program of the corpus computes the same bits after a rewrite, in an arena of about its size."""

import numpy as np

from tests.compiler.executorch.programs import rewrite
from tests.harness.runner import Program


def test_the_corpus_survives_a_rewrite(shared):
    cases = sorted(path.parent for path in shared.glob("corpus/*/model.pte"))
    assert cases
    for case in cases:
        source = (case / "model.pte").read_bytes()
        before, after = Program(source).forward, Program(rewrite(source)).forward
        samples = np.load(case / "samples.npz")
        inputs = [samples[f"input_{i}"][0] for i in range(len(before.inputs))]
        for expected, actual in zip(before.run(inputs), after.run(inputs), strict=True):
            np.testing.assert_array_equal(actual, expected, err_msg=case.name, strict=True)
        assert sum(after.plan.arena_sizes) <= 1.01 * sum(before.plan.arena_sizes), case.name
