"""Where the programs under test and their inputs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Set NEUTROND_TEST_BUILD to test another build, such as build/asan.
BUILD = Path(os.environ.get("NEUTROND_TEST_BUILD", ROOT / "build/release")).absolute()
NEUTROND = BUILD / "bin/neutrond"
NEUTRONC = BUILD / "bin/neutronc"
GRAPH_TOOL = BUILD / "test-bin/graph_tool"
EXAMPLE_MODEL = ROOT / "examples/shapes.pte"
SHARED = ROOT.parent / "shared"
