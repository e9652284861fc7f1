"""neutronc analyze and diff: what they say, their gates, and the formats for tools."""

import json
import re

import pytest

from tests.e2e.models import chain, write_program


@pytest.fixture
def cli(session_daemon):
    return session_daemon.cli


def analysis(cli, model, *flags):
    return json.loads(cli.run("analyze", model, "--format", "json", *flags).stdout)


def test_it_runs_no_toolchain(daemon, split):
    report = analysis(daemon.cli, split)
    assert "toolchain" not in report
    assert daemon.metrics().total("neutrond_toolchain_runs_total") == 0
    summary = report["summary"]
    assert (summary["npuNodes"], summary["cpuNodes"], summary["partitions"]) == (2, 2, 2)
    assert summary["npuMultiplyAccumulates"] == str(2 * 16 * 16)
    provenances = {name: figure["provenance"] for name, figure in report["memory"].items()}
    assert provenances == {
        "program": "PROVENANCE_ESTIMATED",
        "methodPool": "PROVENANCE_EXACT",
        "tempPool": "PROVENANCE_ESTIMATED",
        "ram": "PROVENANCE_ESTIMATED",
    }


def test_the_text_gives_shares_reasons_remedies_and_kernels(cli, split):
    text = cli.run("analyze", split).stdout
    assert "2 on the NPU (50%), 2 on the CPU" in text
    assert re.search(
        r"1\. sin_0  aten::sin  about \S+ us, 32 B to and from the NPU, splits 2 partitions", text
    )
    assert re.search(r"2\. cos_0  aten::cos  about \S+ us, 16 B to and from the NPU\n", text)
    assert text.count("remedy: ") == 1
    assert "\n  aten::cos.out,aten::sin.out,quantized_decomposed::" in text


def test_cpu_nodes_are_ranked_by_gain(cli, tmp_path):
    model = chain(tmp_path / "model.pte", "cos", "mm", "sin", "sin", "sin", "mm", "cos", "mm", "mm")
    nodes = analysis(cli, model, "--exclude-node", "mm_3")["nodes"]
    gains = {node["name"]: node["estimatedGain"] for node in nodes if "estimatedGain" in node}
    ranking = sorted(gains, key=lambda name: gains[name]["rank"])
    assert ranking == ["mm_3", "cos_1", "sin_0", "sin_1", "sin_2", "cos_0"]
    assert gains["mm_3"]["work"] == str(16 * 16 + 16 + 16)
    assert gains["cos_1"]["seconds"] > gains["sin_1"].pop("seconds") > 0
    assert (
        gains["sin_1"]
        .pop("text")
        .endswith(" us, 32 B to and from the NPU, splits 2 partitions, in an island of 3")
    )
    assert gains["sin_1"] == {
        "rank": 4,
        "followers": 0,
        "work": str(16 + 32 // 3),
        "islandNodes": 3,
        "islandPartitions": 2,
        "islandCrossingBytes": "32",
    }


@pytest.mark.parametrize(
    ("flag", "passing", "failing", "gate"),
    [
        ("--min-npu-share", "50", "50.1%", "gate.npu-share"),
        ("--max-partitions", "2", "1", "gate.partitions"),
        ("--max-program", "1KiB", "100", "gate.memory"),
    ],
)
def test_both_sides_of_a_gate(cli, split, flag, passing, failing, gate):
    cli.run("analyze", split, flag, passing)
    assert gate in cli.run("analyze", split, flag, failing, status=3).stderr


def test_the_gates_on_work_and_pools(cli, split, example_model):
    cli.run("analyze", split, "--min-npu-mac-share", "100")
    cli.run("analyze", split, "--exclude-node=mm_0", "--min-npu-mac-share", "51", status=3)
    needed = int(analysis(cli, example_model)["memory"]["methodPool"]["bytes"])
    cli.run("analyze", example_model, "--max-method-pool", needed)
    refusal = cli.run("analyze", example_model, "--max-method-pool", needed - 1, status=3).stderr
    assert f"{needed} bytes" in refusal
    assert "--int8-inputs" in refusal


@pytest.mark.parametrize("value", ["0.9", "101", "most", ""])
def test_a_doubtful_share_is_refused(cli, split, value):
    assert "--min-npu-share" in cli.run("analyze", split, "--min-npu-share", value, status=2).stderr


def test_a_failed_gate_writes_the_report_but_no_program(cli, whole, split, tmp_path):
    output, report = tmp_path / "out.pte", tmp_path / "report.json"
    cli.compile(whole, output, "--require-full-npu")
    before = output.read_bytes()
    failed = cli.compile(split, output, "--require-full-npu", "--report", report, status=3)
    assert "2 nodes are not on the NPU" in failed.stderr
    assert output.read_bytes() == before
    assert json.loads(report.read_text())["summary"]["cpuNodes"] == 2


def test_a_baseline_allows_no_regression_and_survives_one(cli, whole, split, tmp_path):
    baseline = tmp_path / "baseline.json"
    cli.run("analyze", split, "--report", baseline)
    cli.compile(split, tmp_path / "out.pte", "--baseline", baseline)
    cli.run("analyze", whole, "--report", baseline)
    saved = baseline.read_bytes()
    error = cli.run("analyze", split, "--baseline", baseline, "--report", baseline, status=3).stderr
    assert "aten::sin nodes on the CPU rose from 0 to 1" in error
    assert "partitions rose from 1 to 2" in error
    assert baseline.read_bytes() == saved


def test_reports_are_read_as_people_save_them(cli, whole, tmp_path):
    report, path = analysis(cli, whole), tmp_path / "report.json"
    text = json.dumps(report | {"addedLater": 1}, indent=2)
    path.write_text("\ufeff" + text.replace("\n", "\r\n"))
    cli.run("analyze", whole, "--baseline", path)
    for contents, named in [
        (json.dumps(report | {"formatVersion": 2}).encode(), "format 2"),
        (text.encode("utf-16"), "UTF-16"),
        (text[:-40].encode(), "is not a report"),
        (b"{}", "is not a report"),
    ]:
        path.write_bytes(contents)
        assert named in cli.run("analyze", whole, "--baseline", path, status=2).stderr


def test_analysis_against_a_board(cli, split, tmp_path):
    board = tmp_path / "board.toml"
    board.write_text(
        'sdk = "3.1.3"\nexecutorch = "1.4.1"\nkernels = ["aten::sin.out"]\n'
        'program_bytes = "1 MiB"\nmethod_pool_bytes = 16\ntemp_pool_bytes = "1 MiB"\n'
    )
    outcome = cli.run("analyze", split, "--board", board, status=3)
    assert "rules of SDK 3.1.3" in outcome.stdout
    assert "lacks the CPU kernel aten::cos.out" in outcome.stderr
    assert "aten::sin.out" not in outcome.stderr
    assert "method pool" in outcome.stderr


def test_lines_and_sarif_hold_the_same_findings(cli, split, tmp_path):
    (tmp_path / "my model.pte").write_bytes(split.read_bytes())
    words = ["analyze", "my model.pte", "--require-full-npu", "--format"]
    lines = cli.run(*words, "lines", status=3, cwd=tmp_path).stdout.splitlines()
    found = [re.fullmatch(r"my model\.pte:1: (\w+): (.*) \[([\w.-]+)\]", line).groups() for line in lines]
    assert [(level, rule) for level, _, rule in found] == [
        ("warning", "operator.known"),
        ("warning", "operator.known"),
        ("error", "gate.full-npu"),
    ]
    sarif = json.loads(cli.run(*words, "sarif", status=3, cwd=tmp_path).stdout)
    (run,) = sarif["runs"]
    assert sarif["version"] == "2.1.0"
    assert [(r["level"], r["message"]["text"], r["ruleId"]) for r in run["results"]] == found
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {"operator.known", "gate.full-npu"}
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20model.pte"}
    }


def test_diff_names_the_nodes_that_moved_and_why(cli, whole, split, tmp_path):
    report = tmp_path / "report.json"
    cli.run("analyze", whole, "--exclude-node=mm_1", "--report", report)
    text = cli.run("diff", whole, report).stdout
    assert re.search(r"nodes on the CPU +0 +1 +\+1", text)
    assert re.search(r"Moved to the CPU\n  mm_1  aten::mm\n .*is excluded", text)
    assert re.search(r"now needs\n  aten::mm.out", text)
    assert re.search(r"Left the CPU.*\n  mm_1 ", cli.run("diff", report, whole).stdout)
    assert re.search(r"New, and on the CPU\n  sin_0 ", cli.run("diff", whole, split).stdout)
    assert "No node moved" in cli.run("diff", report, report).stdout


@pytest.mark.parametrize("style", ["text", "lines", "json", "sarif"])
def test_names_from_a_model_stay_text(cli, tmp_path, style):
    body = "%x = input f32[4]\n%y = aten::sin.out(%x) : f32[4]\nreturn %y\n"
    names = ["forward", r"a\x1b[2J\nb\xc2\x9b\xff"]
    model = write_program(tmp_path / "model.pte", "".join(f'method "{name}"\n{body}' for name in names))
    outcome = cli.run("analyze", model, "--format", style)
    assert "[2J" in outcome.stdout
    assert not re.search("[\x1b\x9b]|\nb", outcome.stdout + outcome.stderr)
