"""`Board`, against doubles of NXP's SDK and of its model runner firmware. Nothing here has met a board."""

import dataclasses
import json
import re
import struct
import tomllib

import pytest
import torch
from executorch.exir import to_edge
from torch import nn

import neutrond
from neutrond import _pte
from neutrond._serial import protocol, timing
from neutrond.v1 import report_pb2
from tests.harness import NEUTRONC, ROOT, Daemon
from tests.harness.runner import Program
from tests.python.board_double import BANNER, INFO, LOAD_INPUT, LOAD_MODEL, RUN, BoardDouble, error, frame
from tests.python.models import Function, Streaming, quantized
from tests.sdk_double import SdkDouble, decode

pytestmark = pytest.mark.filterwarnings("ignore:.*calibration data has only")
PROFILE = ROOT / "client/board/profiles/model-runner.toml"
# For a wait that is meant to run out.
BRIEF = 0.3


@pytest.fixture(autouse=True)
def neutronc(isolated, monkeypatch):
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))


@pytest.fixture(scope="module")
def sdk_server(tmp_path_factory):
    sdk = SdkDouble(tmp_path_factory.mktemp("sdk"), "3.2.1")
    sdk.behave(order="given")
    with Daemon("--sdk", sdk.python) as daemon:
        yield daemon.address


@pytest.fixture(scope="module")
def case():
    def body(first, second, x):
        hidden = first(x).relu()
        return second(hidden), hidden.mean((2, 3))

    return quantized(lambda: Function(body, nn.Conv2d(3, 16, 3), nn.Conv2d(16, 8, 3)), (1, 3, 9, 7), count=3)


@pytest.fixture(scope="module")
def result(case, sdk_server):
    return neutrond.compile(case.program, server=sdk_server)


@pytest.fixture(scope="module")
def stream(sdk_server):
    case = quantized(Streaming, (1, 4, 3), count=3)
    return neutrond.compile(case.program, server=sdk_server), case.samples


@pytest.fixture
def double():
    with BoardDouble() as double:
        yield double


@pytest.fixture
def board(double):
    with neutrond.Board(double.port) as board:
        yield board


@pytest.fixture
def board_with_copy(double, tmp_path):
    """As it is shipped, the firmware lacks the kernel that updates a buffer."""
    kernels = [*tomllib.loads(PROFILE.read_text())["kernels"], "copy_"]
    with neutrond.Board(double.port, profile=changed_profile(tmp_path, kernels=kernels)) as board:
        yield board


def changed_profile(folder, **changes):
    text = PROFILE.read_text()
    for key, value in changes.items():
        text, count = re.subn(rf"(?m)^{key} = (\[[^]]*]|.*)", f"{key} = {json.dumps(value)}", text)
        assert count == 1
    (folder / "changed.toml").write_text(text)
    return folder / "changed.toml"


def expected_of(result, samples):
    program = Program(result.pte, decode)
    return [[output.tolist() for output in program.run([x.numpy()])] for (x,) in samples]


def lists(outputs):
    return [output.tolist() for output in outputs]


def flipped(at):
    return lambda data: bytes(byte ^ 0x10 * (i == at % len(data)) for i, byte in enumerate(data))


def test_a_frame_has_the_documented_bytes():
    assert protocol.Request(protocol.Kind.LOAD_INPUT, "", payload=b"123").frame() == frame(2, b"123")
    assert protocol._crc_of(b"\x55\xaa123456789") == b"\xb1\x29"  # The check value of CRC-16/CCITT-FALSE.


@pytest.mark.parametrize(
    "options",
    [{}, {"channels_last_inputs": True, "channels_last_outputs": True, "int8_outputs": True}],
    ids=["plain", "channels last"],
)
def test_run_returns_outputs_and_time(case, sdk_server, double, options):
    result = neutrond.compile(case.program, server=sdk_server, board="model-runner", **options)
    estimate = result.report.message.methods[0].estimated_time.total
    estimate.text = "1 ms"
    events = []
    with neutrond.Board(double.port, progress=lambda *event: events.append(event)) as board:
        outputs = neutrond.run(result, case.samples[0], runner=board)
    assert [lists(outputs)] == expected_of(result, case.samples[:1])
    assert outputs.timing.seconds == 848e-6
    assert outputs.timing.estimate == estimate
    assert str(outputs.timing).startswith(f"848 us measured on the board; {estimate.text} estimated.")

    upload = [(done, total) for stage, done, total in events if stage == "uploading the program"]
    assert upload == sorted(upload) and len(upload) > 2
    assert (upload[0][0], upload[-1][0]) == (0, upload[-1][1]) and upload[-1][1] > len(result.pte)


def test_verify(case, result, double, board):
    double.microseconds.extend([2000, 900])
    verification = neutrond.verify(result, case.samples, model=case.model, runner=board)
    assert verification.ok and verification.timing.runs == (848e-6, 2000e-6, 900e-6)
    assert "900 us measured on the board (the median of 3 runs, 848 us to 2 ms)" in str(verification)
    assert double.requests == [LOAD_MODEL, *[LOAD_INPUT, RUN] * 3]

    weights = next(t for t in case.program.state_dict.values() if t.shape == (8, 16, 3, 3))
    stored = weights.permute(0, 2, 3, 1).contiguous().numpy().tobytes()
    wrong = dataclasses.replace(result, pte=result.pte.replace(stored, stored[::-1]))
    assert wrong.pte != result.pte and not neutrond.verify(wrong, case.samples, runner=board).ok


@pytest.mark.parametrize(
    ("seconds", "ending"),
    [
        (0.001, "faster than the estimate's range."),
        (0.003, "estimated."),
        (0.009, "slower than the estimate's range."),
    ],
)
def test_the_time_is_compared_with_the_estimate(seconds, ending):
    estimate = report_pb2.TimeEstimate(seconds=0.003, low_seconds=0.002, high_seconds=0.004, text="3 ms")
    assert str(neutrond.Timing((seconds,), estimate)).endswith(ending)


def test_a_file_has_no_estimate(case, result, board):
    assert (
        str(neutrond.run(result.pte, case.samples[0], runner=board).timing) == "848 us measured on the board."
    )


def test_a_counter_that_has_wrapped_is_not_believed(case, result, double, board, monkeypatch):
    monkeypatch.setattr(timing, "WRAP_SECONDS", 0.1)
    double.run_seconds = 0.2
    measured = neutrond.run(result, case.samples[0], runner=board).timing
    assert measured.seconds >= 0.2 and "this machine's clock" in str(measured)


def test_a_program_is_uploaded_again_only_if_the_board_lost_it(case, result, double, board):
    first, second, third = case.samples
    outputs = [neutrond.run(result, first, runner=board), neutrond.run(result, second, runner=board)]
    assert double.requests.count(LOAD_MODEL) == 1
    double.reset()
    outputs.append(neutrond.run(result, third, runner=board))
    assert double.requests.count(LOAD_MODEL) == 2
    assert list(map(lists, outputs)) == expected_of(result, case.samples)


def test_state_lasts_in_a_method_and_not_between_runs(stream, board_with_copy):
    board, (result, samples) = board_with_copy, stream
    expected = expected_of(result, samples)
    method = neutrond.load(result, runner=board)
    assert [lists(method(*sample)) for sample in samples] == expected
    assert len(method.timing.runs) == 3
    assert lists(neutrond.run(result, samples[0], runner=board)) == expected[0]


@pytest.mark.parametrize("loss", ["reset", "another program", "closed", "damaged result"])
def test_lost_state_is_an_error(case, result, stream, double, board_with_copy, loss):
    board, (streaming, samples) = board_with_copy, stream
    method = neutrond.load(streaming, runner=board)
    method(*samples[0])
    if loss == "reset":
        double.reset()
    elif loss == "another program":
        neutrond.load(result, runner=board)
    elif loss == "closed":
        board.close()
    else:
        double.to_replies[RUN].append(flipped(20))
        with pytest.raises(neutrond.RunError, match=r"arrived damaged.*advance twice"):
            method(*samples[1])
        assert double.requests.count(RUN) == 2
    with pytest.raises(neutrond.RunError, match=r"state .* is lost"):
        method(*samples[1])


def test_state_is_told_from_the_file(result, stream, sdk_server):
    on_cpu = quantized(
        lambda: Function(lambda x: torch.cat(x.relu().sin().split(2)[::-1]).view(-1)), (4, 3), count=1
    )
    programs = result, neutrond.compile(on_cpu.program, server=sdk_server), stream[0]
    assert [_pte.outline(program.pte)["forward"].keeps_state for program in programs] == [False, False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temp_pool_bytes": 64}, "of the temp pool, which has 64"),
        ({"method_pool_bytes": 64}, "of the method pool, which has 64"),
        ({"program_bytes": 64}, "has room for 64"),
        ({"input_bytes": 755}, "inputs .* have 756 bytes"),
        ({"output_bytes": 543}, "outputs .* have 544 bytes"),
        ({"sdk": "3.2.0"}, "comes from SDK 3.2.1"),
        ({"kernels": []}, "lacks the CPU kernels"),
    ],
)
def test_the_firmware_is_checked_before_anything_is_sent(case, result, double, tmp_path, change, message):
    board = neutrond.Board(double.port, profile=changed_profile(tmp_path, **change))
    with pytest.raises(neutrond.RunError, match=message):
        neutrond.run(result, case.samples[0], runner=board)
    assert double.requests == []


def test_buffers_may_be_full(case, result, double, tmp_path):
    with neutrond.Board(
        double.port, profile=changed_profile(tmp_path, input_bytes=756, output_bytes=544)
    ) as board:
        assert len(neutrond.run(result, case.samples[0], runner=board)) == 2


def test_the_shipped_profile_fits_a_model_to_its_temp_pool(sdk_server, board):
    case = quantized(
        lambda: nn.Sequential(nn.Conv2d(1, 64, 1), nn.ReLU(), nn.Conv2d(64, 1, 1)), (1, 1, 64, 32), count=1
    )
    with pytest.raises(neutrond.RunError, match="temp pool, which has 98304"):
        neutrond.load(neutrond.compile(case.program, server=sdk_server), runner=board)
    fitted = neutrond.compile(case.program, server=sdk_server, board="model-runner")
    assert neutrond.verify(fitted, case.samples, runner=board).ok


def test_what_the_firmware_cannot_run_is_refused(case, result, sdk_server, double, board):
    reference = neutrond.compile(case.program, server=sdk_server, toolchain="reference")
    with pytest.raises(neutrond.RunError, match="reference toolchain"):
        neutrond.verify(reference, case.samples, runner=board)
    pair = quantized(lambda: Function(torch.add), (4,), (4,), count=1)
    both = neutrond.compile(to_edge({"add": pair.program, "forward": case.program}), server=sdk_server)
    with pytest.raises(neutrond.OptionError, match="only one input"):
        neutrond.run(both, pair.samples[0], method="add", runner=board)
    with pytest.raises(neutrond.OptionError, match="first method, 'add'"):
        neutrond.run(both, case.samples[0], runner=board)
    with pytest.raises(neutrond.OptionError, match="Input 0 must be"):
        neutrond.run(result, torch.zeros(2), runner=board)
    with pytest.raises(neutrond.OptionError, match=r"neutrond\.Board"):
        neutrond.run(result, case.samples[0], runner=double.port)
    assert double.requests == []


@pytest.mark.parametrize(
    ("request_kind", "code", "message"),
    [
        (LOAD_MODEL, 0x02, "does not know the request"),
        (LOAD_MODEL, 0x03, "too large"),
        (LOAD_MODEL, 0x04, "model does not load"),
        (LOAD_INPUT, 0x05, "wrong size"),
        (LOAD_MODEL, 0x06, "NPU does not start"),
        (RUN, 0x07, "run failed"),
        (LOAD_INPUT, 0x08, "has been reset"),
        (LOAD_MODEL, 0x10, "does not parse"),
        (LOAD_MODEL, 0x11, "no method"),
        (LOAD_MODEL, 0x12, "method does not parse"),
        (LOAD_MODEL, 0x13, "method pool is too small"),
        (LOAD_MODEL, 0x14, "lacks a CPU kernel"),
        (RUN, 0x7F, "unknown"),
    ],
)
def test_every_error_code_is_explained(case, result, double, board, request_kind, code, message):
    # A board that seems to have been reset gets a second try.
    double.to_replies[request_kind].extend(
        [lambda _: error(code, b"\x1b[2J\xff")] * (2 if code == 0x08 else 1)
    )
    with pytest.raises(neutrond.RunError, match=f"0x{code:02X}.*{message}") as caught:
        neutrond.run(result, case.samples[0], runner=board)
    assert double.port in str(caught.value) and "\x1b" not in str(caught.value)
    assert [lists(neutrond.run(result, case.samples[0], runner=board))] == expected_of(
        result, case.samples[:1]
    )


def test_a_noisy_line_changes_no_result(case, result, double, board):
    false_start = b"\x55\xaa\x83" + struct.pack("<I", 1 << 30) + b"\x55"
    double.to_replies[INFO].append(lambda reply: BANNER + reply)
    double.to_requests[LOAD_MODEL].append(flipped(100))
    double.to_replies[LOAD_INPUT].append(flipped(-1))
    double.to_replies[RUN].append(lambda reply: false_start + frame(0x81) + reply)
    double.to_replies[RUN].append(flipped(40))
    method = neutrond.load(result, runner=board)
    assert [lists(method(*sample)) for sample in case.samples] == expected_of(result, case.samples)


def test_lost_bytes_change_no_result(case, result, double):
    double.to_requests[LOAD_INPUT].append(lambda data: data[5:])
    double.to_replies[RUN].append(lambda reply: reply[:30] + reply[31:])
    with neutrond.Board(double.port, timeout=1.5) as board:
        outputs = neutrond.run(result, case.samples[0], runner=board)
    assert [lists(outputs)] == expected_of(result, case.samples[:1])


def test_an_interrupted_upload_is_ended(case, result, double):
    interruptions = [KeyboardInterrupt()]

    def progress(stage, done, total):
        if stage == "uploading the program" and done and interruptions:
            raise interruptions.pop()

    with neutrond.Board(double.port, progress=progress) as board:
        with pytest.raises(KeyboardInterrupt):
            neutrond.load(result, runner=board)
        assert [lists(neutrond.run(result, case.samples[0], runner=board))] == expected_of(
            result, case.samples[:1]
        )


def test_a_line_that_stays_noisy(case, result, double, board):
    double.to_requests[LOAD_MODEL].extend([flipped(7)] * 3)
    with pytest.raises(neutrond.RunError, match=r"damages data.*3 times.*0x01"):
        neutrond.load(result, runner=board)
    double.to_replies[RUN].extend([flipped(-1)] * 3)
    with pytest.raises(neutrond.RunError, match=r"Running the program failed 3 times.*reply arrived damaged"):
        neutrond.run(result, case.samples[0], runner=board)


def test_other_outputs_than_the_programs(case, result, double, board):
    double.to_replies[RUN].append(lambda reply: frame(0x83, flipped(9)(reply[7:-2])))
    with pytest.raises(neutrond.RunError, match="other outputs"):
        neutrond.run(result, case.samples[0], runner=board)


@pytest.mark.parametrize(
    ("answer", "message"),
    [(b"", "does not answer.*reset"), (b"login: \x1b", r"no reply.*login: \\x1b.*115,200 baud")],
)
def test_another_firmware_or_none(result, double, board, answer, message):
    double.in_place_of_replies = answer
    with pytest.raises(neutrond.RunError, match=message) as caught:
        neutrond.load(result, runner=neutrond.Board(double.port, timeout=BRIEF))
    assert double.requests == []
    double.in_place_of_replies = None
    # The exception still holds the first Board.
    assert neutrond.load(result, runner=board) and caught


def test_a_run_that_never_ends(case, result, double):
    def hang(reply):
        double.in_place_of_replies = b""
        return reply

    double.to_replies[RUN].append(hang)
    with pytest.raises(
        neutrond.RunError, match=r"running the program, no reply came in 1 s.*`timeout`.*reset"
    ):
        neutrond.run(result, case.samples[0], runner=neutrond.Board(double.port, timeout=1))


def test_a_board_that_is_unplugged(case, result, double, board):
    method = neutrond.load(result, runner=board)
    double.to_replies[RUN].append(lambda reply: double.unplug() or b"")
    with pytest.raises(neutrond.RunError, match="plugged in"):
        method(*case.samples[0])


def test_ports_that_do_not_open(result, double, board, tmp_path):
    neutrond.load(result, runner=board)
    (tmp_path / "file").touch()
    for port, message in [
        (double.port, "in use"),
        (tmp_path / "absent", "not exist"),
        (tmp_path / "file", "configure"),
    ]:
        with pytest.raises(neutrond.RunError, match=f"Cannot open.*{message}"):
            neutrond.load(result, runner=neutrond.Board(port))


@pytest.mark.parametrize(
    "wrong", [{"port": ""}, {"port": 3}, {"baud_rate": 0}, {"timeout": 0}, {"timeout": None}], ids=str
)
def test_wrong_arguments(wrong, tmp_path):
    with pytest.raises(neutrond.OptionError, match=next(iter(wrong))):
        neutrond.Board(**{"port": tmp_path / "absent"} | wrong)
