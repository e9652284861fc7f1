"""`Partitioner`, inside ExecuTorch's own pipeline."""

from types import SimpleNamespace

import pytest
import torch
from executorch.backends.xnnpack.partition.config.generic_node_configs import FloorConfig
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.exir.backend.backend_details import BackendDetails
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch import nn

import neutrond
from tests import sdk_double
from tests.harness import pte
from tests.harness.runner import Program
from tests.python.lowering import by_partitioner, through_executorch
from tests.python.models import Function, Streaming, convnet, quantized

IMAGE = (1, 3, 8, 6)
pytestmark = pytest.mark.usefixtures("server")


def branches(first, second, a, b, c):
    """Many ports, a weight that two partitions share, and a CPU operator between them."""
    left, right = first(c) - b, second(a * 2)
    return right, first(left.sin() + a), left, (b + right).softmax(1)


@pytest.fixture(scope="module")
def branchy():
    return quantized(
        lambda: Function(branches, nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 3, padding=1)), *[IMAGE] * 3
    )


@pytest.fixture(scope="module")
def small():
    return quantized(convnet, IMAGE)


def backends(data):
    return [call.backend for call in pte.parse(data)["forward"].calls if isinstance(call, pte.DelegateCall)]


@pytest.mark.parametrize("on_npu", [True, False])
def test_it_computes_exactly_what_compile_does(branchy, on_npu):
    data, report = by_partitioner(branchy.program, use_neutron_for_format_conversion=on_npu)
    assert [node.op for node in report.cpu_nodes] == ["aten::sin"]
    assert bool(Program(data).forward.runtime_transposes) != on_npu
    expected = neutrond.run(neutrond.compile(branchy.program), branchy.samples[0])
    torch.testing.assert_close(neutrond.run(data, branchy.samples[0]), expected, rtol=0, atol=0)


def test_it_works_with_default_settings_and_with_to_backend(small):
    lowered = to_edge_transform_and_lower(small.program, partitioner=[neutrond.Partitioner()])
    for edge in (lowered, to_edge(small.program).to_backend(neutrond.Partitioner())):
        data = edge.to_executorch().buffer
        assert backends(data) == ["NeutronReferenceBackend"]
        assert neutrond.verify(data, small.samples, quantized=small.program).ok


def test_methods_that_use_one_name_for_different_weights():
    def build(gain):
        layer = nn.Linear(4, 3)
        layer.weight.data *= gain
        return layer

    cases = {"forward": quantized(lambda: build(1), (2, 4)), "other": quantized(lambda: build(-1), (2, 4))}
    data = through_executorch({name: case.program for name, case in cases.items()}, [neutrond.Partitioner()])
    for name, case in cases.items():
        assert neutrond.verify(data, case.samples, quantized=case.program, method=name).ok


def test_state_stays_outside_the_delegate():
    case = quantized(Streaming, (1, 4, 3))
    case.program.state_dict["history"].zero_()
    data, report = by_partitioner(case.program)
    assert {node.op for node in report.cpu_nodes} == {"aten::copy_"}
    assert neutrond.verify(data, case.samples, quantized=case.program).ok


@pytest.mark.parametrize("ours_first", [True, False])
def test_beside_another_backends_partitioner(ours_first):
    case = quantized(
        lambda: Function(lambda a, b, x: b((a(x) * 9).floor()), nn.Conv2d(3, 4, 1), nn.Conv2d(4, 2, 1)), IMAGE
    )
    partitioners = [neutrond.Partitioner(), XnnpackPartitioner([FloorConfig])]
    data = through_executorch(case.program, partitioners if ours_first else partitioners[::-1])
    assert backends(data) == ["NeutronReferenceBackend", "XnnpackBackend", "NeutronReferenceBackend"]
    expected = neutrond.run(neutrond.compile(case.program), case.samples[0])
    torch.testing.assert_close(neutrond.run(data, case.samples[0]), expected, rtol=0, atol=0)


def test_upstreams_compile_spec_and_positional_arguments(small, tmp_path):
    spec = {
        "output_format": "tflite",
        "compile_flags": "",
        "target": "imxrt700",
        "intermediates_dir": str(tmp_path),
        "operators_not_to_delegate": "aten_max_pool2d,aten_add",
        "use_neutron_for_format_conversion": "False",
        "fetch_constants_to_sram": "False",
    }
    upstream = [CompileSpec(key, value.encode()) for key, value in spec.items()]
    partitioner = neutrond.Partitioner(
        upstream, object(), SimpleNamespace(allow_no_op_partitions=False), {}, [], check_op_support=None
    )
    with pytest.warns(UserWarning, match="not on a board"):
        data = through_executorch(small.program, [partitioner])

    assert [node.op for node in partitioner.reports[0].cpu_nodes] == ["aten::max_pool2d_with_indices"]
    call = Program(data).forward.partitions[0].call
    assert call.compile_specs["use_neutron_for_format_conversion"] == b"False"
    assert len(list(tmp_path.glob("*/*.tflite"))) == len(partitioner.results) == 2


def test_a_node_name_excludes_only_that_node():
    case = quantized(lambda: nn.Sequential(*(nn.Tanh() for _ in range(11))), (4,))
    _, report = by_partitioner(case.program, operators_not_to_delegate=["aten_tanh_default_1"])
    assert [node.name for node in report.cpu_nodes] == ["aten_tanh_default_1"]


def test_it_warns_of_an_exclusion_that_matches_nothing(small):
    with pytest.warns(UserWarning, match="'aten::nope', which matches no node"):
        by_partitioner(small.program, operators_not_to_delegate=["aten::nope"])


def test_it_warns_of_a_program_for_a_host_unless_asked_for_one(small, recwarn):
    by_partitioner(small.program, toolchain="reference")
    assert not any("not on a board" in str(warning.message) for warning in recwarn)
    with pytest.warns(UserWarning, match="not on a board"):
        through_executorch(small.program, [neutrond.Partitioner()])


def test_a_node_is_handed_back_where_the_graph_has_no_int8_tensor_to_cut_at():
    def body(conv, x):
        ops, limits = torch.ops.quantized_decomposed, (0.05, 3, -128, 127, torch.int8)
        shared = ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *limits), *limits)
        magnitude = ops.dequantize_per_tensor(ops.quantize_per_tensor(shared.abs(), *limits), *limits)
        return shared.sin(), ops.dequantize_per_tensor(ops.quantize_per_tensor(-magnitude, *limits), *limits)

    x = torch.linspace(-3, 3, 8)
    program = torch.export.export(Function(body, nn.Identity()), (x,))
    data, report = by_partitioner(program)
    reasons = {node.op: node.reasons[0].rule for node in report.cpu_nodes}
    assert reasons["aten::abs"] == "partitioner.boundary"
    assert report.summary.npu_nodes == 1
    assert neutrond.verify(data, [x], quantized=program).ok


def test_a_node_that_the_converter_refuses_is_never_tagged(branchy, start_daemon, tmp_path):
    sdk = sdk_double.SdkDouble(tmp_path / "sdk")
    sdk.behave(refuse=["SOFTMAX"])
    address = start_daemon("--sdk", sdk.python).address
    data, report = by_partitioner(branchy.program, server=address, fetch_constants_to_sram=True)

    assert {node.op for node in report.cpu_nodes} == {"aten::sin", "aten::_softmax"}
    assert set(backends(data)) == {"NeutronBackend"}
    outputs = Program(data, sdk_double.decode).run([tensor.numpy() for tensor in branchy.samples[0]])
    expected = neutrond.run(
        neutrond.compile(branchy.program, excluded_operators=["_softmax"]), branchy.samples[0]
    )
    torch.testing.assert_close([torch.from_numpy(output) for output in outputs], expected)
    with pytest.raises(neutrond.ToolchainError):
        by_partitioner(branchy.program, server=address, strict=True)


def test_profiling_maps_each_npu_event_to_its_nodes(small, start_daemon, tmp_path):
    address = start_daemon("--sdk", sdk_double.SdkDouble(tmp_path / "sdk", "3.2.1").python).address
    partitioner = neutrond.Partitioner(server=address, use_profiling=True)
    edge = to_edge(small.program)
    handles = {node.name: node.meta.get("debug_handle") for node in edge.exported_program().graph.nodes}
    (call,) = edge.to_backend(partitioner).to_executorch().delegate_map["forward"].values()

    # The double has a kernel for each LiteRT operator, and the runtime logs one more event at the end.
    (partition,) = partitioner.results[0].report.message.partitions
    events = [set(nodes) for _, nodes in sorted(call["delegate_map"].items())]
    assert events == [*({handles[name] for name in op.nodes} for op in partition.operators), set()]
    assert {handles["aten_convolution_default"], handles["aten_relu_default"]} in events


def test_an_unquantized_model_is_left_to_other_backends_with_a_warning():
    program = torch.export.export(nn.Linear(3, 2), (torch.ones(1, 3),))
    with pytest.warns(UserWarning, match="not quantized"):
        assert backends(by_partitioner(program)[0]) == []


def test_a_backend_of_the_same_name_is_detected(small):
    clash = type("NeutronReferenceBackend", (BackendDetails,), {"__module__": "another.backend"})
    try:
        with pytest.raises(neutrond.OptionError, match=r"another\.backend also defines"):
            by_partitioner(small.program)
    finally:
        clash.__name__ = "Retired"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"int8_inputs": True}, "use compile"),
        ({"operators_not_to_delegate": "aten::add"}, "list of names"),
        ({"fetch_constants": True}, "Did you mean fetch_constants_to_sram"),
        ({"custom_delegation_options": SimpleNamespace(allow_no_op_partitions=True)}, "not offered"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(neutrond.OptionError, match=message):
        neutrond.Partitioner(**options)


def test_a_linear_layer_on_a_transposed_tensor_is_on_the_npu_by_every_route(tmp_path):
    def body(first, second, x):
        return second(first(x).relu().transpose(1, 2))

    case = quantized(lambda: Function(body, nn.Conv1d(8, 32, 3), nn.Linear(32, 8)), (2, 8, 20))
    neutrond.save(case.program, tmp_path / "saved.pte")
    assert not neutrond.analyze(tmp_path / "saved.pte").cpu_nodes
    if not hasattr(XnnpackPartitioner, "transform_for_pre_decomposition"):
        pytest.skip("this ExecuTorch shows a partitioner the graph only after it has decomposed the layer")
    assert not by_partitioner(case.program)[1].cpu_nodes
