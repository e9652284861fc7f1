"""neutrond --check-sdk."""

import subprocess

from tests.harness import NEUTROND
from tests.harness.cli import clean_environment
from tests.sdk_double import SdkDouble


def check_sdk(sdk):
    command = [NEUTROND, "--sdk", sdk.python, "--check-sdk"]
    return subprocess.run(command, env=clean_environment({}), capture_output=True, text=True, timeout=900)


def verdicts(stdout):
    return [line.split()[0] for line in stdout.splitlines() if line.startswith("  ")]


def test_the_self_check_converts_each_sample_twice(tmp_path):
    sdk = SdkDouble(tmp_path / "sdk")
    done = check_sdk(sdk)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(verdicts(done.stdout)) == {"ok"}
    assert len(sdk.runs) >= 2 * len(verdicts(done.stdout)) > 60


def test_the_self_check_reports_refusals_faults_and_bytes_that_vary(tmp_path):
    sdk = SdkDouble(tmp_path / "sdk")
    sdk.behave(refuse=["TANH"], fault="segfault", when=["SOFTMAX"], repeatable=False)
    done = check_sdk(sdk)
    assert done.returncode == 1
    assert set(verdicts(done.stdout)) == {"refused", "failed", "varies"}
    assert "left TANH unconverted" in done.stdout and "SIGSEGV" in done.stdout
