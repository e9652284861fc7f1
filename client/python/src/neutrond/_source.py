"""Where in a model's Python source a node comes from."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

_FRAME = re.compile(r'^\s*File "(.*)", line (\d+), in (.*)(?:\n(?!\s*File ")\s*(.*))?', re.MULTILINE)


def frames_of(trace: str) -> list[tuple[str, int, str, str]]:
    """Each frame's file, line, function and text, with the innermost last."""
    found = _FRAME.findall(trace.encode(errors="replace").decode())
    return [(file, int(line), function, text) for file, line, function, text in found]


def own_line(frames: Iterable[tuple[str, int]]) -> str:
    """Such as "net.py:12", from files and lines. Empty if there are none."""
    # The innermost frame is usually in torch.nn, which says little about the user's model.
    paths = [(PureWindowsPath(file), line) for file, line in frames]
    own = [(path, line) for path, line in paths if "torch" not in path.parts] or paths
    return "".join(f"{path.name}:{line}" for path, line in own[-1:])
