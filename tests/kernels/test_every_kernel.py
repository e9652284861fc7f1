"""Every CPU kernel that a graph can reach is right or refused, in both dim orders."""

import re
import runpy

import pytest

from neutrond import _executorch
from tests.harness import ROOT
from tests.kernels import catalogue
from tests.kernels.judging import RELEASE, in_both_orders, judge
from tests.kernels.variations import awkward_numbers, windows

# Kernels that a single call with a known answer cannot reach.
NOT_CALLED = {
    "a result's size depends on the data": {"aten::masked_select.out", "aten::nonzero.out"},
    "complex tensors": {"aten::_fft_r2c.out", "aten::view_as_real_copy.out"},
    "arbitrary results": {
        *("aten::empty.out", "aten::rand.out", "aten::randn.out"),
        "dim_order_ops::_empty_dim_order.out",
    },
    "in place, as test_routes.py has them": {"aten::copy_", "aten::index_put_"},
}


def listed_kernels(release: str) -> set[str]:
    table = (ROOT / "common/formats/pte/cpu_kernels.inc").read_text()
    entries = re.findall(r'\{"(.+)", \{(\d+), (\d+), \d+\}\}', table)
    newest = tuple(map(int, release.split(".")[:2]))
    return {name for name, major, minor in entries if (int(major), int(minor)) <= newest}


def test_the_table_has_the_kernels_of_the_installed_release():
    packages = _executorch.bindings_file().parents[3]
    kernels_in = runpy.run_path(str(ROOT / "scripts/cpu-kernels"))["kernels_in"]
    assert listed_kernels(RELEASE) == kernels_in(lambda name: (packages / name).read_bytes())
    assert listed_kernels(RELEASE) <= set(_executorch.bindings()._get_operator_names())


@pytest.mark.parametrize("portable", [True, False], ids=["portable", "as run has them"])
def test_every_kernel_is_right(server, portable):
    verdicts = judge(in_both_orders(catalogue.kernels()), server, portable=portable, executorch=RELEASE)
    assert verdicts.wrong == []
    listed = listed_kernels(RELEASE)
    refused = {call.kernel for call in verdicts.refused} & listed
    assert refused <= {"aten::max_pool2d_with_indices_backward.grad_input"}  # It is wrong before 1.6.
    untested = listed - refused - {call.kernel for call in verdicts.right}.union(*NOT_CALLED.values())
    assert [name for name in untested if name.startswith(("aten::", "dim_order_ops::"))] == []


@pytest.mark.parametrize("release", ["", RELEASE])
def test_every_rewrite_is_right(server, release):
    calls = list(in_both_orders(catalogue.rewritten()))
    verdicts = judge(calls, server, executorch=release)
    assert (verdicts.wrong, verdicts.refused) == ([], [])
    assert len(verdicts.right) == len(calls)


def test_what_cannot_be_rewritten_is_refused(server):
    assert len(judge(catalogue.refused(), server).refused) == len(catalogue.refused())


def test_odd_windows_and_awkward_numbers(server):
    calls = [*in_both_orders(windows(8)), *awkward_numbers(catalogue.rewritten())]
    verdicts = judge(calls, server, executorch=RELEASE)
    assert verdicts.wrong == []
    assert len(verdicts.right) > 10 * len(verdicts.refused)
