"""The daemon's flags, variables and configuration file, and its log."""

import json
import re
import subprocess

import pytest

from tests.harness import NEUTRONC, NEUTROND, ROOT, Cli, DaemonFailed, free_port


def limits(daemon):
    return json.loads(daemon.cli.run("status", "--format", "json").stdout)["limits"]


@pytest.mark.parametrize("place", ["file", "variable", "flag"])
def test_a_tilde_is_the_home_folder(daemon, tmp_path, place):
    home, settings = daemon.folder, tmp_path / "neutrond.toml"
    settings.write_text(
        'format = 1\nlisten = "unix:~/other"\n' + 'cache-dir = "~/kept"\n' * (place == "file")
    )
    variables = {"HOME": home} | ({"NEUTROND_CACHE_DIR": "~/kept"} if place == "variable" else {})
    flags = ["--cache-dir=~/kept"] * (place == "flag")
    with subprocess.Popen([NEUTROND, "--config", settings, *flags], env=variables, cwd=tmp_path) as process:
        try:
            Cli(f"unix:{home}/other").run("status", "--retry", "2m")
        finally:
            process.kill()
    assert (home / "kept/neutrond-cache-format").exists()
    assert list(tmp_path.iterdir()) == [settings]


def test_a_flag_beats_a_variable_which_beats_the_file(start_daemon, tmp_path):
    path = tmp_path / "neutrond.toml"
    path.write_text(
        "\ufeff# Saved on Windows\r\nformat = 1\r\nmax-nodes = 1\r\nmax-tensor = 1\r\n"
        'max-upload = "1.5 MiB"\r\nstream-idle = 2.5\r\n'
    )
    variables = {"NEUTROND_CONFIG": str(path), "NEUTROND_MAX_NODES": "2", "NEUTROND_MAX_TENSOR": "2KiB"}
    assert limits(start_daemon("--max-nodes", 3, env=variables)) == {
        "maxNodes": "3",
        "maxTensorBytes": "2048",
        "maxUploadBytes": str(3 << 19),
        "streamIdleSeconds": 2.5,
    }


def test_the_default_upload_limit(session_daemon):
    assert limits(session_daemon)["maxUploadBytes"] == str(256 << 20)


def test_paths_in_the_file_are_relative_to_it(start_daemon, held_sdk, tmp_path):
    (tmp_path / "neutrond.toml").write_text('format = 1\nsdk = ["sdk/bin/python"]\n')
    status = start_daemon("--config", tmp_path / "neutrond.toml").cli.run("status").stdout
    assert re.search(r"neutron@3\.2\.0 .* for the board \(default\)", status)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("workers = 2", "must begin with `format = 1`"),
        ("format = 2", "has format 2"),
        ("format = 1\ncache_dir = 'x'", "toml:2: there is no setting 'cache_dir'"),
        ("format = 1\n\nworkers = 'many'", "toml:3: workers: 'many' is not a whole number"),
        ("format = 1\nworkers = [1, 2]", "takes one"),
        ("format = 1\nmax-upload = 1 GiB", "toml:2:.*not valid TOML"),
        ("format = 1\ncache-dir = \u201cx\u201d", "toml:2:.*straight quotes"),
        ('format = 1\nworkers = 1"ä"', "toml:2:.*not valid TOML"),
    ],
)
def test_mistakes_in_the_file_name_their_line(start_daemon, tmp_path, text, named):
    (tmp_path / "neutrond.toml").write_text(text)
    with pytest.raises(DaemonFailed, match=f"(?s)exited with 2.*{named}"):
        start_daemon("--config", tmp_path / "neutrond.toml")


@pytest.mark.parametrize(
    "flag",
    ["--cache-disk=-1", "--max-upload=2GiB", "--sdk-timeout=0", "--stream-idle=nan", "--http=9090", "--what"],
)
def test_a_bad_flag_is_named(start_daemon, flag):
    with pytest.raises(DaemonFailed, match=f"(?s)exited with 2.*{flag.partition('=')[0]}"):
        start_daemon(flag)


@pytest.mark.parametrize("tcp", [False, True])
def test_a_second_daemon_does_not_take_the_first_ones_address(start_daemon, tcp):
    first = start_daemon(listen=f"127.0.0.1:{free_port()}" if tcp else None)
    with pytest.raises(DaemonFailed, match="cannot listen"):
        start_daemon("--listen", first.address)
    assert json.loads(first.cli.run("status", "--format", "json").stdout)["processId"] == first.pid


def test_a_file_at_the_sockets_place_is_kept(start_daemon, daemon):
    (daemon.folder / "precious").write_text("data")
    with pytest.raises(DaemonFailed, match="in the way"):
        start_daemon("--listen", f"unix:{daemon.folder}/precious")
    assert (daemon.folder / "precious").read_text() == "data"


def test_the_log_is_json_whatever_a_client_says(daemon, whole):
    label = 'a"\n{"level":"error"}\x1b é'
    daemon.cli.run("analyze", whole, "--label", label)
    assert daemon.stop() == 0
    entries = [json.loads(line) for line in daemon.log.splitlines()]
    assert [entry["event"] for entry in entries] == ["toolchain", "listening", "request", "draining"]
    assert entries[2]["label"] == label


@pytest.mark.parametrize(
    ("page", "commands"),
    [
        ("operating.md", [[NEUTROND]]),
        (
            "cli.md",
            [[NEUTRONC, *words.split()] for words in ("compile", "analyze", "inspect", "cache purge")],
        ),
    ],
)
def test_the_manual_has_every_flag(page, commands):
    manual = (ROOT / "docs" / page).read_text()
    for command in commands:
        usage = subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout
        assert [flag for flag in re.findall(r"--[a-z][\w-]+", usage) if flag not in manual] == []
