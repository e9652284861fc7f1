"""neutronc inspect, which needs no daemon."""

import json
import random

import pytest

from tests.harness import Cli, pte

NO_DAEMON = Cli("unix:/nonexistent/socket")


def inspect(path):
    return json.loads(NO_DAEMON.run("inspect", "--format=json", path).stdout)


def test_real_converter_outputs_agree_with_their_manifest(shared):
    def described(tensors):
        keys = ("name", "type", "shape", "scale")
        return [
            (*map(tensor.get, keys), tensor.get("zero_point", tensor.get("zeroPoint"))) for tensor in tensors
        ]

    manifest = json.loads((shared / "converted/manifest.json").read_text())
    assert len(manifest) >= 7
    for entry in manifest:
        path, facts = shared / "converted" / entry["file"], entry["facts"]
        seen = inspect(path)
        assert (seen["kind"], seen["fileBytes"]) == ("litert", entry["size"])
        assert seen["cpuOperators"] == [name for name in facts["operators"] if name != "NeutronGraph"]
        for side in ("inputs", "outputs"):
            assert described(seen["methods"][0][side]) == described(facts[side])
        for partition, graph in zip(seen["partitions"], facts["neutron_graphs"], strict=True):
            buffers = 1 + 2 * graph["payload_version"]
            assert described(partition["inputs"]) == described(graph["inputs"][:-3])
            assert described(partition["outputs"]) == described(graph["outputs"][:-buffers])
            assert partition["converter"] == {
                "version": facts["converter_version"],
                "build": facts["converter_version"].partition("+")[2],
                "payloadVersion": graph["payload_version"],
                "microcodeBytes": graph["microcode"]["size"],
                "weightBytes": graph["weights"]["size"],
                "kernelBytes": graph["kernels"]["size"],
                "scratchBytes": graph["outputs"][-buffers]["shape"][0],
                "profileBytes": 0,
                "debugBytes": 0,
                "streamingBytes": 0,
            }
        assert facts["converter_version"] in NO_DAEMON.run("inspect", path).stdout
    for path in (shared / "converted/inputs").iterdir():
        assert inspect(path)["partitions"] == []


def test_a_program_and_its_payload(bench, many_ports, tmp_path):
    bench.compile(many_ports, "--layout-conversion=cpu")
    plan = pte.parse(bench.output.read_bytes())["forward"]
    [call] = [call for call in plan.calls if isinstance(call, pte.DelegateCall)]
    seen = inspect(bench.output)
    [partition] = seen["partitions"]

    assert seen["methods"][0]["arenaBytes"] == sum(plan.arena_sizes)
    assert [tensor["type"] for tensor in seen["methods"][0]["inputs"]] == ["float32"] * 3
    assert "quantized_decomposed::quantize_per_tensor.out" in seen["cpuOperators"]
    assert (partition["backend"], partition["payloadBytes"]) == ("NeutronBackend", len(call.payload))
    assert {"key": "target", "value": "imxrt700"} in partition["compileSpecs"]
    assert partition["converter"]["version"].startswith("3.2.0+0X")
    operands = partition["inputs"] + partition["outputs"]
    assert [operand["position"] for operand in operands] == [1, 2, 0] * 2
    assert [operand["shape"] for operand in operands] == [
        list(call.arguments[i].shape) for i in (1, 2, 0, 4, 5, 3)
    ]
    transposed = sum(operand["channelsLast"] for operand in operands)
    assert transposed >= 2 and partition["transpositionBytes"] == transposed * 128
    assert partition["tempPoolBytes"] == 4096 + transposed * 128 + 16 + 32

    (tmp_path / "payload.bin").write_bytes(call.payload)
    alone = inspect(tmp_path / "payload.bin")
    assert (alone["kind"], alone["partitions"][0]["converter"]) == ("payload", partition["converter"])


def test_a_reference_program_is_marked_as_for_a_host(cli, chain, tmp_path):
    cli.compile(chain.path, tmp_path / "out.pte")
    [partition] = inspect(tmp_path / "out.pte")["partitions"]
    assert "converter" not in partition and "TANH" in partition["operators"]
    assert "a host only" in NO_DAEMON.run("inspect", tmp_path / "out.pte").stdout
    assert inspect(chain.path)["partitions"] == []


def test_names_stay_text(cli, chain, tmp_path):
    path = tmp_path / "out.pte"
    cli.compile(chain.path, path)
    path.write_bytes(path.read_bytes().replace(b"forward", b"\x1b[2J\n\xffd"))
    assert r"Method \x1b[2J\x0a\xffd" in NO_DAEMON.run("inspect", path).stdout.replace(r"\n", r"\x0a")
    assert inspect(path)["methods"][0]["name"] == "\x1b[2J\n\ufffdd"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"\x08\0\0\0TFL3", "damaged"),
    ],
)
def test_a_foreign_file_is_named(tmp_path, contents, message):
    (tmp_path / "file").write_bytes(contents)
    assert message in NO_DAEMON.run("inspect", tmp_path / "file", status=1).stderr


def test_damaged_files_never_crash_it(bench, many_ports, tmp_path):
    bench.compile(many_ports)
    whole, dice = bench.output.read_bytes(), random.Random(1)
    for _ in range(60):
        damaged = bytearray(whole[: dice.choice([len(whole), len(whole), dice.randrange(1, len(whole))])])
        for _ in range(8):
            damaged[dice.randrange(len(damaged))] = dice.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        assert NO_DAEMON.run("inspect", tmp_path / "damaged", status=None).status in (0, 1)
