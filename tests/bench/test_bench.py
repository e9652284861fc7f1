"""The benchmark still runs, and judges figures rightly. No test depends on a time."""

import re
import subprocess
import sys

from tests.bench import tables
from tests.bench.timing import medians
from tests.harness import ROOT


def test_it_measures_the_example():
    command = [sys.executable, "-m", "tests.bench", "example", "--repeats=1"]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    # The example is a .pte, so it has no row in the table that starts from Python.
    assert len(re.findall(r"^\| example \| \d", printed, re.MULTILINE)) == len(tables.TABLES) - 1


def test_each_figure_has_the_median_of_the_runs_that_measured_it():
    assert medians([{"ours": 1}, {"theirs": 50}, {"ours": 9}, {"ours": 2}]) == {"ours": 2, "theirs": 50}


def test_a_missed_target_is_reported(capsys):
    assert tables.print_targets({"mobilenet_v2": {"cold": 0.01, "upstream_from_passes": 5}})
    assert not tables.print_targets({"mobilenet_v2": {"cold": 0.1, "upstream_from_passes": 5}})
    assert "| From an edge `.pte` | 100 ms | 5 s | 50x | At least 120x | no |" in capsys.readouterr().out
