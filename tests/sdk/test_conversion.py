"""The neutron toolchain when the converter behaves. All of it runs against the SDK double."""

import json

import pytest

from tests.harness import pte
from tests.sdk import bench as benches
from tests.sdk.bench import Model

SPLIT = "--exclude-operator=tanh"


@pytest.mark.parametrize(("version", "payload_version"), [("3.2.1", 1), ("3.2.0", 0)])
@pytest.mark.parametrize("layout", ["npu", "cpu"])
def test_reordered_ports_give_the_right_numbers(start_bench, many_ports, version, payload_version, layout):
    bench = start_bench(version=version)
    bench.sdk.behave(payload_version=payload_version)
    compiled = bench.workbench.check_program(
        many_ports.path, many_ports.graph, f"--layout-conversion={layout}"
    )

    [partition] = compiled.method.partitions
    assert partition.call.backend == "NeutronBackend"
    assert partition.network.input_ports == partition.network.output_ports == [1, 2, 0]
    assert partition.payload.version == payload_version
    assert compiled.report["toolchain"]["version"] == version
    assert compiled.report["partitions"][0]["converter"]["scratchBytes"] == "4096"
    assert bench.leftovers() == []


def test_the_converter_gets_the_settings_of_executorchs_backend(bench, chain):
    assert bench.sdk.runs == []
    bench.compile(chain)
    [run] = bench.sdk.runs
    assert run["target"] == "imxrt700"
    assert run["options"] == {
        "minNumOpsPerGraph": 1,
        "excludeGraphPasses": "HoistSliceAboveTranspose,MergeTranspose",
        "fetchConstantsToSRAM": False,
        "dumpKernelSelectionCode": False,
    }


def test_partitions_are_reused_across_requests_and_restarts(bench, chain, tmp_path):
    bench.compile(chain, SPLIT)
    first = bench.output.read_bytes()
    assert len(bench.sdk.runs) == 2
    bench.daemon.restart()
    bench.compile(chain, SPLIT, "--strict")  # Another request, with the same partitions.
    assert (len(bench.sdk.runs), bench.output.read_bytes()) == (2, first)

    bench.compile(chain, SPLIT, "--no-cache")
    assert len(bench.sdk.runs) == 4
    bench.compile(Model.of(benches.chain(seed=5), tmp_path / "retrained.pte"), SPLIT)
    assert len(bench.sdk.runs) == 6


def test_each_converter_option_and_the_sdks_files_are_in_the_key(start_bench, chain, tmp_path):
    bench = start_bench(version="3.2.1")
    variants = [
        (),
        ("--fetch-constants-to-sram",),
        ("--profiling",),
        ("--kernel-selection", tmp_path / "k.c"),
    ]
    for count, flags in enumerate(variants, 1):
        bench.compile(chain, *flags)
        assert len(bench.sdk.runs) == count
    bench.sdk.record.write_text("a patched SDK of the same version\n")
    bench.daemon.restart()
    bench.compile(chain)
    assert len(bench.sdk.runs) == len(variants) + 1


def test_weight_streaming(bench, chain, tmp_path):
    bench.compile(chain, "--fetch-constants-to-sram", "--report", tmp_path / "report.json")
    assert bench.sdk.runs[0]["options"]["fetchConstantsToSRAM"] is True
    [partition] = json.loads((tmp_path / "report.json").read_text())["partitions"]
    assert partition["converter"]["streamingBytes"] == "2048"


def test_kernel_selections_are_merged_even_from_the_cache(bench, chain, tmp_path):
    selection = tmp_path / "kernels.c"
    for flags in [(), ("--strict",)]:
        selection.unlink(missing_ok=True)
        bench.compile(chain, SPLIT, "--kernel-selection", selection, *flags)
        lines = set(selection.read_text().splitlines())
        assert {
            "// SDK double: merged 2 files",
            "// kernel MAX_POOL_2D",
            "// kernel AVERAGE_POOL_2D",
        } <= lines
    assert len(bench.sdk.runs) == 2


def test_a_failed_merge_is_an_error(bench, chain, tmp_path):
    bench.sdk.behave(at_merge="segfault")
    assert "while merging the kernel selections" in bench.error(chain, "--kernel-selection", tmp_path / "k.c")
    assert not (tmp_path / "k.c").exists()


def test_profiling_returns_the_log_and_the_map_to_edge_nodes(start_bench, chain, tmp_path):
    bench = start_bench(version="3.2.1")
    bench.compile(chain, "--profiling", "--emit", tmp_path / "emitted", "--report", tmp_path / "report.json")
    [run] = bench.sdk.runs
    wanted = {
        "useProfiling": True,
        "verbose": True,
        "dumpAfterImport": "console",
        "dumpAfterGenerate": "console",
        "dumpMicrocode": True,
    }
    assert wanted.items() <= run["options"].items()
    [log] = (tmp_path / "emitted").glob("*.log")
    assert log.read_text().startswith(f"SDK double converting {' '.join(run['operators'])}\n")
    [partition] = json.loads((tmp_path / "report.json").read_text())["partitions"]
    assert [op["name"] for op in partition["operators"]] == run["operators"]
    assert [op["nodes"] for op in partition["operators"] if op["name"] == "TANH"] == [["tanh_0"]]
    assert partition["converter"]["profileBytes"] == "512"


def test_a_long_profiling_log_comes_back_whole(start_bench, chain, tmp_path):
    bench = start_bench(version="3.2.1")
    bench.sdk.behave(fault="long_log")
    bench.compile(chain, "--profiling", "--emit", tmp_path / "emitted")
    [log] = (tmp_path / "emitted").glob("*.log")
    assert 3_000_000 in map(len, log.read_text().splitlines())


@pytest.mark.parametrize(
    ("version", "flags", "message"),
    [
        ("3.1.3", [], "profiling needs eIQ Neutron SDK 3.2.1"),
        ("3.2.0", [], "profiling needs eIQ Neutron SDK 3.2.1"),
        ("3.2.1", ["--executorch=1.3.1"], "profiling needs ExecuTorch 1.4.0"),
    ],
)
def test_profiling_is_refused_where_the_firmware_could_not_do_it(start_bench, chain, version, flags, message):
    bench = start_bench(version=version)
    assert message in bench.compile(chain, "--profiling", *flags, status=2).stderr
    assert bench.sdk.runs == []


def test_reference_stays_reference_beside_an_sdk(bench, chain):
    assert (
        "needs the neutron toolchain"
        in bench.compile(chain, "--toolchain=reference", "--profiling", status=2).stderr
    )
    bench.compile(chain, "--toolchain=reference")
    calls = pte.parse(bench.output.read_bytes())["forward"].calls
    assert [call.backend for call in calls if isinstance(call, pte.DelegateCall)] == [
        "NeutronReferenceBackend"
    ]
    assert bench.sdk.runs == []
