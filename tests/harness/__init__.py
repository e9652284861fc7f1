"""Drives the real daemon and command line. To run a .pte, import tests.harness.runner."""

from tests.harness.cli import Cli, Outcome
from tests.harness.daemon import Daemon, DaemonFailed, Metrics, free_port, wait_until
from tests.harness.paths import BUILD, EXAMPLE_MODEL, GRAPH_TOOL, NEUTRONC, NEUTROND, ROOT, SHARED

__all__ = [
    "BUILD",
    "EXAMPLE_MODEL",
    "GRAPH_TOOL",
    "NEUTRONC",
    "NEUTROND",
    "ROOT",
    "SHARED",
    "Cli",
    "Daemon",
    "DaemonFailed",
    "Metrics",
    "Outcome",
    "free_port",
    "wait_until",
]
