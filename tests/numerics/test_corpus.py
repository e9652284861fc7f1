"""The oracle on the corpus. On deep models it is far stricter than a bound on their outputs."""

import numpy as np
import pytest

from tests.harness import SHARED
from tests.numerics.exported import read_graph

CASES = sorted(path.name for pattern in ("model-*", "trap-*") for path in (SHARED / "corpus").glob(pattern))


@pytest.mark.parametrize("name", CASES or ["absent"])
def test_every_layer_is_within_its_rounding_error(workbench, shared, name):
    case = shared / "corpus" / name
    samples = np.load(case / "samples.npz")
    inputs = [samples[key][0] for key in sorted(samples) if key.startswith("input")]
    model = case / "model.pte"
    workbench.check_program(model, read_graph(model.read_bytes(), inputs))
