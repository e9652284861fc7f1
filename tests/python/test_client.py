"""The part of the package that needs no PyTorch."""

import importlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pb2

import neutrond
from neutrond import _board, _links
from neutrond.v1 import report_pb2, service_pb2
from tests.harness import NEUTRONC, ROOT, Cli, free_port
from tests.sdk_double import SdkDouble

SOURCE = ROOT / "client/python/src"
PROFILE = """
format = 1
name = "test"
sdk = "3.2.0"
executorch = "1.4.1"
program_bytes = "2 MiB"
method_pool_bytes = "512 KiB"
temp_pool_bytes = "512 KiB"
weight_streaming = false
kernels = ["quantized_decomposed::quantize_per_tensor.out", "quantized_decomposed::dequantize_per_tensor.out"]
"""


@contextmanager
def fake_server(compile_call=None):
    """A gRPC server that has at most the Compile call."""
    server = grpc.server(ThreadPoolExecutor(2))
    if compile_call:
        handler = grpc.stream_stream_rpc_method_handler(
            compile_call, service_pb2.CompileRequest.FromString, service_pb2.CompileResponse.SerializeToString
        )
        service = grpc.method_handlers_generic_handler("neutrond.v1.CompilerService", {"Compile": handler})
        server.add_generic_rpc_handlers([service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def test_the_generated_messages_are_current(tmp_path):
    schemas = sorted((ROOT / "proto/neutrond/v1").glob("*.proto"))
    subprocess.run(["protoc", "-I", ROOT / "proto", "-o", tmp_path / "set", *schemas], check=True)
    for current in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        module = importlib.import_module(f"neutrond.v1.{Path(current.name).stem}_pb2")
        messages = list(current.message_type)
        for message in messages:
            messages += message.nested_type
            for field in message.field:
                field.ClearField("json_name")
        generated = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        assert generated == current, "run client/python/generate"


def test_the_version_and_the_options_match_the_projects():
    assert neutrond.__version__ == (ROOT / "VERSION").read_text().strip()
    assert set(neutrond.Options.__annotations__) == set(service_pb2.Options.DESCRIPTOR.fields_by_name)
    assert all(getattr(neutrond, name) for name in neutrond.__all__)


def test_it_gives_what_neutronc_gives(daemon, example_model, tmp_path):
    flags = ("--int8-inputs", "--exclude-operator", "addmm", "--layout-conversion", "cpu", "--label", "m")
    emit = ("--emit", tmp_path / "theirs", "--report", tmp_path / "theirs.json")
    daemon.cli.compile(example_model, tmp_path / "theirs.pte", *flags, *emit)
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/partition-9.tflite").touch()
    result = neutrond.compile(
        example_model,
        server=daemon.address,
        int8_inputs=True,
        excluded_operators=["addmm"],
        layout_conversion="cpu",
        label="m",
        emit=tmp_path / "ours",
    )
    result.save(tmp_path / "ours.pte")
    result.report.save(tmp_path / "ours.json")

    assert result.report.cache == "hit"
    assert (tmp_path / "ours.pte").read_bytes() == (tmp_path / "theirs.pte").read_bytes()
    ours, theirs = (
        {p.name: p.read_bytes() for p in (tmp_path / side).iterdir()} for side in ("ours", "theirs")
    )
    assert ours == theirs != {}
    ours, theirs = (json.loads((tmp_path / f"{side}.json").read_text()) for side in ("ours", "theirs"))
    assert ours.keys() == theirs.keys()
    assert (ours["summary"], ours["nodes"], ours["label"]) == (theirs["summary"], theirs["nodes"], "m")


def test_it_uploads_only_on_a_miss(daemon, example_model):
    def stages(**options):
        seen = []
        result = neutrond.compile(
            example_model.read_bytes(),
            server=daemon.address,
            progress=lambda *event: seen.append(event[0]),
            **options,
        )
        return result.report.cache, "upload" in seen

    assert [stages(), stages(), stages(no_cache=True)] == [("miss", True), ("hit", False), ("bypassed", True)]


def test_a_pte_file_needs_neither_torch_nor_numpy(server, example_model):
    script = """
import sys
sys.modules["torch"] = sys.modules["numpy"] = None
import neutrond
print(neutrond.compile(sys.argv[1]))
neutrond.quantize
"""
    command = [sys.executable, "-c", script, example_model]
    done = subprocess.run(command, cwd=SOURCE, capture_output=True, text=True, check=False)
    assert "on the NPU, in 1 partition" in done.stdout
    assert "neutrond.quantize needs torch" in done.stderr


def test_progress_is_shown_only_on_a_terminal(server, example_model, capsys, monkeypatch):
    neutrond.compile(example_model, no_cache=True)
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    neutrond.compile(example_model, no_cache=True)
    shown = capsys.readouterr().err
    assert "neutrond: upload" in shown
    assert shown.endswith("\r\x1b[K")


def test_the_per_user_daemon_is_started_and_shared_with_neutronc(example_model, monkeypatch, tmp_path):
    runtime = tempfile.mkdtemp(prefix="neutrond-test-")
    cli = Cli(env={"XDG_RUNTIME_DIR": runtime, "XDG_CACHE_HOME": str(tmp_path)})
    for name, value in {**cli.env, "NEUTROND_BIN_DIR": str(NEUTRONC.parent)}.items():
        monkeypatch.setenv(name, value)
    try:
        assert neutrond.compile(example_model).report.cache == "miss"
        client = neutrond.Client()
        assert (
            json.loads(cli.run("status", "--format", "json").stdout)["processId"]
            == client.status().process_id
        )
        cli.run("daemon", "stop")
        assert neutrond.compile(example_model, server=client).report.cache == "hit"
    finally:
        cli.run("daemon", "stop", status=None)
        shutil.rmtree(runtime)


def test_no_server_and_no_binary(example_model, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(neutrond.ServerError, match=r"NEUTROND_SERVER.*NEUTROND_BIN_DIR"):
        neutrond.compile(example_model)


def test_a_server_that_is_down(example_model, tmp_path):
    with pytest.raises(neutrond.ServerError, match=r"unix:.*absent cannot be reached"):
        neutrond.compile(example_model, server=neutrond.Client(f"unix:{tmp_path}/absent", retries=1))


def test_a_server_that_is_too_old(example_model):
    with fake_server() as address, pytest.raises(neutrond.ServerError, match=r"too old.*Upgrade"):
        neutrond.compile(example_model, server=address)


def test_a_busy_server_is_tried_again_but_only_so_often(example_model):
    calls = []

    def busy(requests, context):
        calls.append(next(requests))
        failure = service_pb2.Failure(code=service_pb2.FAILURE_CODE_BUSY)
        yield service_pb2.CompileResponse(result=service_pb2.Result(failure=failure))
        context.set_trailing_metadata([("grpc-retry-pushback-ms", "1")])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the queue is full")

    with fake_server(busy) as address, pytest.raises(neutrond.ServerError, match=r"busy.*the queue is full"):
        neutrond.compile(example_model, server=neutrond.Client(address, retries=2))
    assert len(calls) == 3


def test_a_result_that_is_cut_short(example_model):
    def cut_short(requests, context):
        artifact = service_pb2.Artifact(kind=service_pb2.ARTIFACT_KIND_PROGRAM, size=10)
        yield service_pb2.CompileResponse(result=service_pb2.Result(artifacts=[artifact]))
        yield service_pb2.CompileResponse(chunk=b"1234")

    with fake_server(cut_short) as address, pytest.raises(neutrond.ServerError, match="10 bytes and sent 4"):
        neutrond.compile(example_model, server=neutrond.Client(address, retries=1))


def test_tokens_and_tls(start_daemon, example_model, tmp_path, monkeypatch):
    key, certificate, secret = (
        tmp_path / "key.pem",
        tmp_path / "cert.pem",
        "a-secret-of-some-length-0123456789",
    )
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    (tmp_path / "tokens.toml").write_text(f'format = 1\n[[token]]\ntenant = "team"\nsecret = "{secret}"\n')
    tls = ("--tls-cert", certificate, "--tls-key", key)
    daemon = start_daemon("--tokens", tmp_path / "tokens.toml", *tls, listen=f"127.0.0.1:{free_port()}")

    monkeypatch.setenv("NEUTROND_SERVER", f"grpcs://{daemon.address}")
    monkeypatch.setenv("NEUTROND_SERVER_CA", str(certificate))
    with pytest.raises(neutrond.ServerError, match="NEUTROND_TOKEN"):
        neutrond.analyze(example_model)
    (tmp_path / "token").write_bytes(f"\ufeff{secret}\r\n".encode())
    monkeypatch.setenv("NEUTROND_TOKEN_FILE", str(tmp_path / "token"))
    assert neutrond.Client().status().tenant == "team"
    assert neutrond.analyze(example_model).summary.partitions == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"int8_input": True}, neutrond.OptionError, "Did you mean int8_inputs"),
        ({"excluded_operators": "add"}, neutrond.OptionError, "list of names"),
        ({"layout_conversion": "gpu"}, neutrond.OptionError, '"npu" or "cpu"'),
        ({"server": "http://example"}, neutrond.OptionError, "HOST:PORT"),
        ({"min_npu_share": 0.9}, neutrond.OptionError, "write 90"),
        ({"baseline": ROOT / "VERSION"}, neutrond.OptionError, "baseline"),
        ({"toolchain": "neutron"}, neutrond.ToolchainError, "SDK"),
        ({"require_full_npu": True, "excluded_operators": ["addmm"]}, neutrond.GateError, "addmm"),
    ],
)
def test_errors_have_types(options, error, message, server, example_model):
    with pytest.raises(error, match=message):
        neutrond.compile(example_model, **options)


@pytest.mark.parametrize("data", [b"", b"not a program", bytes(5 << 20)], ids=len)
def test_a_file_that_is_no_program(data, server):
    with pytest.raises(neutrond.ModelError):
        neutrond.compile(data)


def test_the_converters_artifacts_and_failures(start_daemon, example_model, tmp_path):
    sdk = SdkDouble(tmp_path / "sdk", "3.2.1")
    address = start_daemon("--sdk", sdk.python).address
    result = neutrond.compile(
        example_model, server=address, dump_kernel_selection_code=True, use_profiling=True
    )
    assert result.report.message.toolchain.name == "neutron"
    assert result.kernel_selection_code
    assert len(result.converter_logs) == 1

    sdk.behave(fault="segfault")
    with pytest.raises(neutrond.ToolchainError):
        neutrond.compile(example_model, server=address, reproduction=tmp_path / "bundle.tar")
    assert tarfile.is_tarfile(tmp_path / "bundle.tar")


def test_each_gate_closes_where_neutroncs_does(server, session_daemon, example_model, tmp_path):
    whole = neutrond.analyze(example_model)
    whole.save(tmp_path / "baseline.json")
    report = neutrond.analyze(example_model, excluded_operators=["addmm"])
    summary, memory = report.summary, report.message.memory
    share = 100 * summary.npu_nodes // (summary.npu_nodes + summary.cpu_nodes)
    report.save(tmp_path / "same.json")
    gates = {
        "min_npu_share": (share, share + 1),
        "min_npu_mac_share": (50, 100),
        "max_partitions": (summary.partitions, summary.partitions - 1),
        "baseline": (tmp_path / "same.json", tmp_path / "baseline.json"),
    }
    for budget in ("program", "method_pool"):
        gates[f"max_{budget}"] = (getattr(memory, budget).bytes, getattr(memory, budget).bytes - 1)
    # The model is fitted to these two, as far as it can be.
    gates |= {"max_temp_pool": (memory.temp_pool.bytes - 1, 64), "max_ram": (memory.ram.bytes - 1, 64)}
    for name, (passing, failing) in gates.items():
        command = ("analyze", example_model, "--exclude-operator", "addmm", f"--{name.replace('_', '-')}")
        session_daemon.cli.run(*command, passing)
        session_daemon.cli.run(*command, failing, status=3)
        neutrond.analyze(example_model, excluded_operators=["addmm"], **{name: passing})
        with pytest.raises(neutrond.GateError, match=name):
            neutrond.analyze(example_model, excluded_operators=["addmm"], **{name: failing})


def test_a_board_profile(start_daemon, example_model, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))
    address = start_daemon("--sdk", SdkDouble(tmp_path / "sdk").python).address
    profile = tmp_path / "board.toml"
    profile.write_text(PROFILE)
    assert (
        neutrond.compile(example_model, server=address, board=profile).report.message.toolchain.name
        == "neutron"
    )
    for options in ({"toolchain": "reference"}, {"excluded_operators": ["addmm"]}):
        with pytest.raises(neutrond.GateError, match="does not suit the board"):
            neutrond.compile(example_model, server=address, board=profile, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_a_board_profile_is_read_as_neutronc_reads_it(encoding, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))
    profile = tmp_path / "board.toml"
    text = "\ufeff" * ("16" in encoding) + "# Gerät" + PROFILE.replace('"3.2.0"', '" v3.2.0+0X1"')
    profile.write_text(text, encoding, newline="\r\n")
    options = _board.options_for(profile, {})
    assert (options["toolchain"], options["executorch"]) == ("neutron@3.2.0", "1.4.1")
    profile.write_text(text + "kernel = []\n", encoding)
    with pytest.raises(neutrond.OptionError, match=r"board\.toml:11: unknown key 'kernel'"):
        _board.options_for(profile, {})


def test_a_forked_child_and_its_parent_both_go_on(daemon, example_model):
    script = """
import os, signal, sys, time, neutrond
for _ in range(10):
    neutrond.analyze(sys.argv[1], server=sys.argv[2])
    time.sleep(0.01)
    if os.fork() == 0:
        signal.alarm(60)
        neutrond.analyze(sys.argv[1], server=sys.argv[2])
        os._exit(0)
    assert os.wait()[1] == 0
"""
    command = [sys.executable, "-c", script, example_model, daemon.address]
    done = subprocess.run(command, cwd=SOURCE, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_old_connection_is_replaced(start_daemon, monkeypatch):
    daemon = start_daemon(listen=f"127.0.0.1:{free_port()}")
    client = neutrond.Client(daemon.address)
    for age in (300, 300, 0):
        monkeypatch.setattr(_links, "_MAX_AGE_SECONDS", age)
        client.status()
    first, second, third = (
        json.loads(line)["peer"] for line in daemon.log.splitlines() if "GetStatus" in line
    )
    assert first == second != third


def test_an_endless_model_is_refused_at_the_daemons_limit(start_daemon):
    daemon = start_daemon("--max-upload", "1MiB")
    with pytest.raises(neutrond.LimitError, match=r"1,048,576 bytes.*--max-upload"):
        neutrond.compile("/dev/zero", server=daemon.address)
    assert "1.0 MiB; the daemon's --max-upload" in daemon.cli.run("analyze", "/dev/zero", status=1).stderr


def test_an_endless_baseline_or_program_is_refused(daemon, example_model):
    with pytest.raises(neutrond.Error, match="larger than the limit"):
        neutrond.compile(example_model, server=daemon.address, baseline="/dev/zero")
    commands = {("analyze", example_model, "--baseline"): 2, ("inspect",): 1, ("diff", example_model): 1}
    for words, status in commands.items():
        assert "/dev/zero is larger than" in daemon.cli.run(*words, "/dev/zero", status=status).stderr


def test_a_report_shows_names_as_text():
    message = report_pb2.Report(
        label="<b>\x1b[2J", summary={"npu_nodes": 999, "cpu_nodes": 40, "partitions": 2}
    )
    message.overview.add(name="most loss", text="<b>\n")
    for _ in range(40):
        node = message.nodes.add(name="<script>\n", placement=report_pb2.PLACEMENT_CPU)
        node.reasons.add(rule="conv.window", text="Too wide (seen 9)", remedy="Narrow it.")
        node.source.add(file="C:\\work\\net.py", line=7)
        node.source.add(file="/lib/torch/nn/conv.py", line=500, in_library=True)
    text, page = str(neutrond.Report(message)), neutrond.Report(message)._repr_html_()

    assert text.startswith("<b>\\x1b[2J: 999 of 1,039 nodes on the NPU, in 2 partitions\n")
    assert "most loss    <b>\\n" in text
    assert "<script>\\n  Too wide (seen 9) [conv.window]\n  net.py:7    Narrow it." in text
    assert "10 more" in text
    assert "&lt;script&gt;" in page
    assert not any(raw in page for raw in ("<script>", "<b>", "\x1b"))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def no_space(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    (tmp_path / "model.pte").write_bytes(b"old")
    monkeypatch.setattr(Path, "write_bytes", no_space)
    with pytest.raises(OSError, match=r"model\.pte"):
        neutrond.Result(b"new", neutrond.Report(report_pb2.Report())).save(tmp_path / "model.pte")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.pte": b"old"}
