"""Finding and choosing SDKs."""

import json
import sys

import pytest

from tests.harness import DaemonFailed
from tests.sdk_double import SdkDouble


def test_with_several_sdks_a_request_must_name_one(start_daemon, chain, tmp_path):
    old, new = (
        SdkDouble(tmp_path / "old", "3.1.3"),
        SdkDouble(tmp_path / "new", "3.2.1+0x0bcd547b"),
    )
    cli = start_daemon("--sdk", old.python, "--sdk", new.python, "--sdk", new.python).cli
    status = cli.run("status").stdout
    assert "3.1.3" in status and "3.2.1+0x0bcd547b" in status and "imxrt700" in status
    assert "imx95" not in status and "mcxn94x" not in status

    output, report = tmp_path / "out.pte", tmp_path / "report.json"
    for flags, message in [
        ((), "several SDKs"),
        (("--toolchain=neutron",), "several SDKs"),
        (("--toolchain=neutron@3",), "several SDKs"),
        (
            ("--toolchain=neutron@3.1.30",),
            "does not have neutron@3.1.30; it has neutron@3.1.3, neutron@3.2.1",
        ),
        (("--toolchain=neutron@3.2.1+0x0b",), "does not have"),
        (("--toolchain=/bin/true",), "unknown toolchain"),
        (("--toolchain=neutron@3.1.3", "--target=imx95"), "unknown target 'imx95'"),
    ]:
        outcome = cli.compile(chain.path, output, *flags, status=None)
        assert outcome.status in (1, 2) and message in outcome.stderr, flags
    assert old.runs == new.runs == []

    for name, rules in [
        ("3.1", "3.1.3"),
        ("3.1.3", "3.1.3"),
        ("3.2.1", "3.2.0"),
        ("3.2.1+0X0BCD547B", "3.2.0"),
    ]:
        cli.compile(chain.path, output, f"--toolchain=neutron@{name}", "--report", report)
        written = json.loads(report.read_text())
        assert (written["toolchain"]["version"][:3], written["rules"]) == (name[:3], rules)
    assert (len(old.runs), len(new.runs)) == (1, 1)


def test_neutron_without_an_sdk_says_how_to_add_one(cli, chain, tmp_path):
    assert (
        "--sdk PYTHON"
        in cli.compile(chain.path, tmp_path / "out.pte", "--toolchain=neutron", status=1).stderr
    )


@pytest.mark.parametrize(
    ("version", "behaviour", "message"),
    [
        ("3.0.1", {}, "too old"),
        ("nightly", {}, "is not X.Y.Z"),
        ("3.2.0", {"targets": ["mcxn94x", "imx95"]}, "does not have the target imxrt700"),
        ("3.2.0", {"at_import": "segfault"}, "the probe crashed with signal 11"),
        ("3.2.0", {"at_import": "exception"}, "told to throw"),
    ],
)
def test_an_unusable_sdk_stops_the_daemon(start_daemon, tmp_path, version, behaviour, message):
    sdk = SdkDouble(tmp_path / "sdk", version)
    sdk.behave(**behaviour)
    with pytest.raises(DaemonFailed, match=message):
        start_daemon("--sdk", sdk.python)


def test_what_is_no_sdk_stops_the_daemon(start_daemon, tmp_path):
    sdk, twin = SdkDouble(tmp_path / "sdk"), SdkDouble(tmp_path / "twin")
    twin.record.write_text("other files\n")
    for interpreters, message in [
        ([tmp_path / "absent"], "no such program"),
        ([tmp_path / "sdk"], "such as VENV/bin/python"),
        ([sys.executable], "eiq-neutron-sdk is not installed"),
        ([sdk.python, twin.python], "has the version of another"),
    ]:
        with pytest.raises(DaemonFailed, match=message):
            start_daemon(*(f"--sdk={path}" for path in interpreters))


def test_the_interpreter_may_be_a_wrapper_in_a_folder_with_spaces(start_daemon, chain, tmp_path):
    sdk = SdkDouble(tmp_path / "my sdk")
    wrapper = tmp_path / "my sdk/wrapper"
    wrapper.write_text(f'#!/bin/sh\nexport LICENCE=set\n"{sdk.python}" "$@"\n')
    wrapper.chmod(0o755)
    start_daemon("--sdk", wrapper).cli.compile(chain.path, tmp_path / "out.pte")
    assert sdk.runs[0]["environment"]["LICENCE"] == "set"
