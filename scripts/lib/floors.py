"""Checks that each folder of C++ includes only the floors that docs/architecture.md puts below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PROTO = "neutrond/"  # How the generated messages are included.
MAY_INCLUDE = {
    "common/base/": (),
    "common/formats/": ("common/base/",),
    "common/host/": ("common/base/",),
    "common/report/": ("common/base/", "common/formats/", PROTO),
    "compiler/": ("common/base/", "common/formats/"),
    "client/": ("common/", PROTO),
    "server/": ("common/", "compiler/", PROTO),
}
OURS = ("common/", "compiler/", "client/", "server/", "proto/", "tests/", PROTO, "./", "../")
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def breaches(path: str) -> Iterator[str]:
    floor = next((floor for floor in MAY_INCLUDE if path.startswith(floor)), None)
    if floor is None:
        yield f"{path}: this folder is no floor; add it to {Path(__file__).name}"
        return
    allowed = (floor, *MAY_INCLUDE[floor])
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        header = match[1] if (match := INCLUDE.match(line)) else ""
        if header.startswith(OURS) and (not header.startswith(allowed) or "../" in header):
            yield f"{path}:{number}: includes {header}, but {floor} may include only {', '.join(allowed)}"


if __name__ == "__main__":
    sys.exit("\n".join(breach for path in sys.argv[1:] for breach in breaches(path)) or None)
