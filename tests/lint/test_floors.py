"""`scripts/lint floors` tells a breach from an allowed include."""

import subprocess
import sys

import pytest

from tests.harness import ROOT


def check(folder, path, header):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text(f"#include <vector>\n#include {header}\n")
    command = [sys.executable, ROOT / "scripts/lib/floors.py", path]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("common/base/a.h", '"common/formats/pte/format.h"'),
        ("common/formats/a.h", '"common/host/files.h"'),
        ("common/host/a.cpp", '"server/cache/key.h"'),
        ("client/cli/a.cpp", "<compiler/report.h>"),
        ("client/cli/a.cpp", '"../../server/cache/key.h"'),
        ("client/cli/a.cpp", '"client/../compiler/report.h"'),
        ("compiler/a.cpp", '"common/host/files.h"'),
        ("compiler/a.cpp", '"neutrond/v1/report.pb.h"'),
        ("compiler/ops/a.cpp", '"server/cache/key.h"'),
    ],
)
def test_a_breach_is_named_with_its_line(tmp_path, path, header):
    outcome = check(tmp_path, path, header)
    assert outcome.returncode == 1
    assert outcome.stderr.startswith(f"{path}:2: includes {header[1:-1]}")


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("common/formats/a.h", '"common/base/bytes.h"'),
        ("compiler/a.cpp", '"common/formats/pte/format.h"'),
        ("client/cli/a.cpp", '"neutrond/v1/report.pb.h"'),
        ("server/jobs/a.cpp", '"compiler/compiler.h"'),
    ],
)
def test_a_lower_floor_may_be_included(tmp_path, path, header):
    assert check(tmp_path, path, header).returncode == 0


def test_a_new_folder_must_say_where_it_stands(tmp_path):
    assert "no floor" in check(tmp_path, "common/new/a.h", "<string>").stderr
