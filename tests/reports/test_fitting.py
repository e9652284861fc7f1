"""Budgets for RAM are goals: what a user sees when one is met, is met by fitting, or cannot be."""

import json
import re

import pytest
import torch

import neutrond


class Wide(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.widen = torch.nn.Conv2d(3, 64, 3, padding=1)
        self.narrow = torch.nn.Conv2d(64, 2, 3, stride=2, padding=1)

    def forward(self, x):
        return self.narrow(self.widen(x).relu())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    samples = [(torch.randn(1, 3, 32, 32),) for _ in range(8)]
    path = tmp_path_factory.mktemp("wide") / "wide.pte"
    neutrond.save(neutrond.quantize(Wide().eval(), samples[0], samples), path)
    return path


def report_of(cli, model, output, *flags, status=0):
    return json.loads(cli.compile(model, output, "--format=json", *flags, status=status).stdout)


def test_a_budget_is_in_the_key_only_if_it_changes_the_program(start_daemon, model, tmp_path):
    cli, output = start_daemon().cli, tmp_path / "out.pte"
    seen = []
    for flags in ([], ["--max-ram=1MiB"], ["--max-ram=40KiB"], ["--max-ram=40KiB"], ["--max-ram=30KiB"]):
        run = report_of(cli, model, output, *flags)["run"]
        seen.append((run["cache"].removeprefix("CACHE_OUTCOME_"), run["cacheKey"], output.read_bytes()))
    assert [outcome for outcome, *_ in seen] == ["MISS", "HIT", "MISS", "HIT", "MISS"]
    assert seen[0][1:] == seen[1][1:] != seen[2][1:] == seen[3][1:] != seen[4][1:]
    assert run["missExplanation"] == "the budget for RAM changed"


def test_the_report_says_what_fitting_costs(cli, model, tmp_path):
    report = report_of(cli, model, tmp_path / "out.pte", "--max-ram=40KiB", "--no-cache")
    memory, fitting = report["memory"], report["fitting"]
    ram = int(memory["methodPool"]["bytes"]) + int(memory["tempPool"]["bytes"])
    assert ram == int(memory["ram"]["bytes"]) == int(fitting["fitted"]["ramBytes"]) <= 40 * 1024
    assert int(fitting["unfitted"]["ramBytes"]) > 64 * 1024
    assert int(fitting["fitted"]["estimatedCycles"]) > int(fitting["unfitted"]["estimatedCycles"])
    sizes = [int(trade["ramBytes"]) for trade in fitting["trades"]]
    assert len(sizes) > 3
    assert sizes == sorted(set(sizes), reverse=True)
    names = {node["name"] for node in report["nodes"]}
    assert {fitting["stretches"][0]["firstNode"], *(level["node"] for level in fitting["levels"])} <= names

    text = cli.run("analyze", model, "--max-ram=40KiB").stdout
    assert re.search(r"fitted +RAM from \S+ KiB to \S+ KiB, for \+\S+% NPU cycles", text)
    assert fitting["stretches"][0]["lastNode"] in text.partition("In bands, to fit")[2]


def test_when_nothing_fits_it_names_the_least_the_layer_and_a_remedy(cli, model, tmp_path):
    output = tmp_path / "out.pte"
    error = cli.compile(model, output, "--max-ram=1KiB", status=3).stderr
    assert not output.exists()
    assert "That is the least" in error
    assert re.search(r"peaks at \w+ \(aten::\w+, \S*test_fitting.py:\d+: return self.narrow", error)
    assert "--int8-inputs" in error

    least = int(re.search(r"needs an estimated (\d+) bytes", error)[1])
    cli.compile(model, output, "--max-ram", least - 1, status=3)
    cli.compile(model, output, "--max-ram", least)
    assert "--int8-inputs" not in cli.compile(model, output, "--max-ram=1", "--int8-inputs", status=3).stderr


def test_python_prints_memory_and_scales(session_daemon, model):
    options = {"server": session_daemon.address, "toolchain": "reference", "int8_inputs": True}
    report = neutrond.compile(model, max_ram=40 * 1024, **options).report
    assert re.search(r"input +\w+: i8\[1,3,32,32\], scale \S+, zero point", str(report))
    for words in (report.message.memory.ram.text, "temp pool", "In bands, to fit"):
        assert words in str(report)
    with pytest.raises(neutrond.GateError, match=r"max_ram: .* That is the least"):
        neutrond.compile(model, max_ram=1024, **options)
