"""The manual's pages, and the code in them."""

import re
from pathlib import Path

from tests.harness.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page: Path, *languages: str) -> list[str]:
    return [code for language, code in _BLOCK.findall(page.read_text()) if language in languages]


def prose(page: Path) -> str:
    return _BLOCK.sub("", page.read_text())


def commands(page: Path) -> list[str]:
    """The lines of its shell blocks."""
    text = "".join(blocks(page, "", "sh", "bash", "console")).replace("\\\n", " ")
    return [line.removeprefix("$ ").strip() for line in text.splitlines()]
