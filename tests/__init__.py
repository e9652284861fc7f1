"""`python -m tests.NAME` uses the checkout's own Python package, as pytest does."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "client/python/src"))
