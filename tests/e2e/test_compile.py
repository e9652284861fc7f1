"""neutronc compile: its cache outcomes, its files and its exit statuses."""

import json
import os
import stat
import subprocess
import time

import pytest

from tests.e2e.models import chain
from tests.harness import NEUTRONC, Cli
from tests.harness.cli import clean_environment
from tests.sdk_double import SdkDouble


def compile_report(cli, model, output, *flags):
    return json.loads(cli.compile(model, output, "--format", "json", *flags).stdout)


def test_a_second_compile_is_a_hit_without_an_upload_also_after_a_restart(daemon, example_model, tmp_path):
    first = daemon.cli.compile(example_model, tmp_path / "1.pte").stdout
    assert "for a host, not for the board" in first
    assert "cache        miss" in first
    assert "cache        hit" in daemon.cli.compile(example_model, tmp_path / "2.pte").stdout
    metrics = daemon.metrics()
    assert metrics.total("neutrond_cache_misses_total", level="request") == 1
    assert metrics.total("neutrond_cache_hits_total", level="request", tier="memory") == 1
    assert metrics.total("neutrond_requests_total", rpc="Compile", code="OK") == 2
    assert metrics.total("neutrond_received_bytes_total") == example_model.stat().st_size
    for stage in ("import", "plan", "link"):
        assert metrics.total("neutrond_stage_seconds_count", stage=stage) == 1

    daemon.restart()
    assert "cache        hit" in daemon.cli.compile(example_model, tmp_path / "3.pte").stdout
    assert daemon.metrics().total("neutrond_cache_hits_total", level="request", tier="disk") == 1
    assert daemon.metrics().total("neutrond_received_bytes_total") == 0
    assert len({(tmp_path / f"{i}.pte").read_bytes() for i in (1, 2, 3)}) == 1


def test_every_option_changes_the_key_and_its_spelling_does_not(session_daemon, split, tmp_path):
    def key(*flags):
        return compile_report(session_daemon.cli, split, tmp_path / "out.pte", *flags)["run"]["cacheKey"]

    flags = ["--no-rewrites", "--int8-inputs", "--int8-outputs", "--channels-last-inputs", "--strict"]
    flags += ["--channels-last-outputs", "--layout-conversion=cpu", "--rules=3.1.3"]
    flags += ["--exclude-node=mm_0", "--exclude-node=mm_1", "--exclude-operator=mm"]
    assert len({key(), *map(key, flags)}) == len(flags) + 1
    assert key() == key("--toolchain=reference", "--target=imxrt700", "--layout-conversion=npu", "--label=x")
    assert key("--exclude-node=a", "--exclude-node=b") == key(*[f"--exclude-node={n}" for n in "bab"])


def test_no_cache_neither_reads_nor_writes(daemon, whole, tmp_path):
    outcomes = [
        compile_report(daemon.cli, whole, tmp_path / "out.pte", *flags)["run"]["cache"]
        for flags in (["--no-cache"], [], ["--no-cache"])
    ]
    assert outcomes == ["CACHE_OUTCOME_BYPASSED", "CACHE_OUTCOME_MISS", "CACHE_OUTCOME_BYPASSED"]


def test_a_miss_says_what_changed(cli, tmp_path):
    model, output = tmp_path / "model.pte", tmp_path / "out.pte"
    assert compile_report(cli, chain(model, "mm"), output)["run"]["changed"] == []
    assert compile_report(cli, chain(model, "mm", seed=2), output)["run"]["changed"] == ["weights"]
    summary = cli.compile(model, output, "--int8-inputs").stdout
    assert "miss: the options changed; 1 of 1 partition reused" in summary


def test_cache_statistics_and_purging(cli, whole, split, tmp_path):
    def run(model):
        return compile_report(cli, model, tmp_path / "out.pte")["run"]

    key = run(whole)["cacheKey"]
    run(split)
    assert "Removed 2 entries" in cli.run("cache", "purge", "--key", key).stdout
    assert (run(whole)["cache"], run(split)["cache"]) == ("CACHE_OUTCOME_MISS", "CACHE_OUTCOME_HIT")
    assert "Removed 0 entries" in cli.run("cache", "purge", "--sdk", "3.2.0").stdout
    cli.run("cache", "purge", "--all")
    statistics = json.loads(cli.run("cache", "--format", "json").stdout)
    assert [(tier["name"], tier["entries"]) for tier in statistics["tiers"]] == [
        ("memory", "0"),
        ("disk", "0"),
    ]
    assert (statistics["levels"][0]["misses"], statistics["levels"][0]["memoryHits"]) == ("3", "1")
    assert "64 hexadecimal" in cli.run("cache", "purge", "--key", "abc", status=2).stderr
    assert "--all" in cli.run("cache", "purge", status=2).stderr


def test_emit_writes_each_partition_and_removes_stale_ones(session_daemon, whole, split, tmp_path):
    folder, output = tmp_path / "new/parts", tmp_path / "out.pte"
    session_daemon.cli.compile(split, output, "--emit", folder, "--report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["formatVersion"], int(report["summary"]["programBytes"])) == (1, output.stat().st_size)
    for i, partition in enumerate(report["partitions"]):
        payload = (folder / f"partition-{i}.payload").read_bytes()
        model = (folder / f"partition-{i}.tflite").read_bytes()
        assert model[4:8] == b"TFL3"
        assert payload.endswith(model)
        assert payload in output.read_bytes()
        assert len(payload) == int(partition["payloadBytes"])

    (folder / "notes.txt").touch()
    session_daemon.cli.compile(whole, output, "--emit", folder)
    assert sorted(os.listdir(folder)) == ["notes.txt", "partition-0.payload", "partition-0.tflite"]


def test_a_result_is_stored_once(daemon, tmp_path):
    model = chain(tmp_path / "model.pte", "mm", width=1024)
    key = compile_report(daemon.cli, model, tmp_path / "out.pte")["run"]["cacheKey"]
    daemon.settle()
    before = daemon.metrics().total("neutrond_cache_bytes", tier="disk")
    daemon.cli.run("cache", "purge", "--key", key)
    assert 1 << 20 < before - daemon.metrics().total("neutrond_cache_bytes", tier="disk") < 1.1 * (1 << 20)


@pytest.mark.parametrize(
    ("contents", "named"),
    [
        (lambda model: b"", "empty"),
        (lambda model: model[: len(model) // 2], "truncated|damaged|cut"),
        (lambda model: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "LFS"),
    ],
)
def test_a_bad_model_changes_no_file(session_daemon, example_model, tmp_path, contents, named):
    (tmp_path / "bad.pte").write_bytes(contents(example_model.read_bytes()))
    (tmp_path / "out.pte").write_text("old")
    flags = ["--report", tmp_path / "report.json"]
    error = session_daemon.cli.compile(tmp_path / "bad.pte", tmp_path / "out.pte", *flags, status=1).stderr
    assert "bad.pte" in error
    assert any(word in error for word in named.split("|")), error
    assert sorted(os.listdir(tmp_path)) == ["bad.pte", "out.pte"]
    assert (tmp_path / "out.pte").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        ("model.pte", 2, "-o FILE"),
        ("missing.pte -o out.pte", 2, "missing.pte: No such file"),
        (". -o out.pte", 2, "Is a directory"),
        ("model.pte -o nowhere/out.pte", 2, "nowhere/out.pte: No such file"),
        ("model.pte -o .", 2, "is a folder"),
        ("model.pte -o ./model.pte", 2, "would replace model.pte"),
        ("model.pte -o out.pte --report out.pte", 2, "would replace out.pte"),
        ("model.pte -o out.pte --frobnicate", 2, "neutronc compile --help"),
        ("model.pte -o out.pte --format xml", 2, "text|json|sarif|lines"),
        ("model.pte -o out.pte --rules new", 2, "name no SDK release"),
        ("model.pte -o out.pte --server nowhere", 2, "unix:PATH, HOST:PORT or grpcs"),
        ("model.pte -o out.pte --profiling", 2, "neutron toolchain"),
        ("model.pte -o out.pte --toolchain neutron", 1, "--sdk"),
        ("model.pte -o out.pte --report /dev/fd/3", 2, "/dev/fd/3: No such file"),
        ("model.pte -o out.pte --report /dev/full", 1, "No space left"),
    ],
)
def test_mistakes_are_named(session_daemon, whole, tmp_path, words, status, named):
    (tmp_path / "model.pte").write_bytes(whole.read_bytes())
    assert named in session_daemon.cli.run("compile", *words.split(), status=status, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["model.pte"]
    assert (tmp_path / "model.pte").read_bytes() == whole.read_bytes()


def test_an_output_on_standard_output_has_it_alone(session_daemon, whole, tmp_path):
    plain, redirected = tmp_path / "plain.pte", tmp_path / "redirected.pte"
    session_daemon.cli.compile(whole, plain)
    command = [NEUTRONC, "compile", whole, "-o", "/dev/stdout"]
    env = clean_environment({"NEUTROND_SERVER": session_daemon.address})
    piped = subprocess.run(command, env=env, capture_output=True, check=True)
    with redirected.open("wb") as file:
        subprocess.run(command, env=env, stdout=file, check=True)
    assert piped.stdout == redirected.read_bytes() == plain.read_bytes()
    assert b"toolchain" in piped.stderr
    report = session_daemon.cli.run("analyze", whole, "--report", "/dev/stdout").stdout
    assert json.loads(report)["formatVersion"] == 1


@pytest.mark.parametrize("closed", ["", ">&-", ">&- 2>&-", "<&- >&- 2>&-"])
def test_a_program_is_whole_whichever_streams_are_closed(session_daemon, whole, tmp_path, closed):
    session_daemon.cli.compile(whole, tmp_path / "plain.pte")
    command = [
        "sh",
        "-c",
        f'exec "$@" {closed}',
        "sh",
        NEUTRONC,
        "compile",
        whole,
        "-o",
        tmp_path / "out.pte",
    ]
    done = subprocess.run(command, env=clean_environment({"NEUTROND_SERVER": session_daemon.address}))
    assert done.returncode == (1 if closed else 0)  # The summary cannot be printed.
    assert (tmp_path / "out.pte").read_bytes() == (tmp_path / "plain.pte").read_bytes()


def test_a_program_that_does_not_fit_leaves_the_old_one(session_daemon, example_model, tmp_path):
    output = tmp_path / "out.pte"
    output.write_text("old")
    command = ["prlimit", "--fsize=1000", NEUTRONC, "compile", example_model, "-o", output]
    env = clean_environment({"NEUTROND_SERVER": session_daemon.address})
    failed = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (failed.returncode, "out.pte: File too large" in failed.stderr) == (1, True)
    assert (os.listdir(tmp_path), output.read_text()) == (["out.pte"], "old")


def test_a_program_never_replaces_the_baseline(session_daemon, whole, tmp_path):
    baseline = tmp_path / "baseline.json"
    session_daemon.cli.run("analyze", whole, "--report", baseline)
    before = baseline.read_bytes()
    assert "replace" in session_daemon.cli.compile(whole, baseline, "--baseline", baseline, status=2).stderr
    assert baseline.read_bytes() == before


def test_a_purge_takes_any_name_that_selects_the_sdk(start_daemon, whole, tmp_path):
    cli = start_daemon("--sdk", SdkDouble(tmp_path / "sdk", "3.2.1+0x0bcd547b").python).cli
    for name in ("3.2.1", "neutron@3.2.1", "3.2.1+0X0bcd547b", "3.2.1+0x0bcd547b"):
        cli.compile(whole, tmp_path / "out.pte")
        assert "Removed 0 entries" in cli.run("cache", "purge", "--sdk", "3.2.0", "--sdk", "3.2.10").stdout
        assert "Removed 2 entries" in cli.run("cache", "purge", "--sdk", name).stdout


def test_an_output_keeps_its_link_and_its_mode(session_daemon, whole, tmp_path):
    target, link = tmp_path / "target.pte", tmp_path / "link.pte"
    target.touch(mode=0o640)
    link.symlink_to(target.name)
    assert session_daemon.cli.compile(whole, link, "--quiet").stdout == ""
    assert link.is_symlink()
    assert target.read_bytes()[4:6] == b"ET"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_model_may_be_a_pipe_and_have_any_name(session_daemon, example_model, tmp_path):
    pipe = tmp_path / os.fsdecode(b"caf\xe9 \x1b[2J" + b"x" * 220)
    os.mkfifo(pipe)
    with session_daemon.cli.start("compile", pipe, "-o", tmp_path / "piped.pte") as process:
        pipe.write_bytes(example_model.read_bytes())
        stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "")
    assert "caf\\xe9 \\x1b[2J" in stdout
    session_daemon.cli.compile(example_model, tmp_path / "plain.pte")
    assert (tmp_path / "piped.pte").read_bytes() == (tmp_path / "plain.pte").read_bytes()


def test_a_named_server_that_is_down_is_an_error(daemon, whole, tmp_path):
    daemon.stop()
    error = daemon.cli.compile(whole, tmp_path / "out.pte", "--retry", 0, status=4).stderr
    assert f"cannot reach {daemon.address}" in error
    assert not (tmp_path / "out.pte").exists()


def test_retry_waits_for_a_server_that_is_starting(daemon, whole, tmp_path):
    daemon.stop()
    with Cli(daemon.address).start("compile", whole, "-o", tmp_path / "out.pte", "--retry", "2m") as process:
        time.sleep(1)
        daemon.start()
        assert process.wait() == 0
