"""Tables for terminals and notebooks. Names come from models, so they are escaped for both."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Table:
    """A cell may have several lines."""

    heading: Sequence[str]
    rows: Sequence[Sequence[str | Sequence[str]]]

    def _cells(self) -> list[list[list[str]]]:
        return [
            [[printable(line) for line in ([cell] if isinstance(cell, str) else cell)] for cell in row]
            for row in (self.heading, *self.rows)
        ]

    def to_text(self) -> str:
        lines = [
            [cell[i] if i < len(cell) else "" for cell in row]
            for row in self._cells()
            for i in range(max(map(len, row)))
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def to_html(self) -> str:
        def row(cells: list[list[str]], tag: str) -> str:
            opening = f'<{tag} style="text-align:left;vertical-align:top">'
            contents = ("<br>".join(map(html.escape, cell)) for cell in cells)
            return "<tr>" + "".join(f"{opening}{content}</{tag}>" for content in contents) + "</tr>"

        heading, *rows = self._cells()
        body = "".join(row(cells, "td") for cells in rows)
        return f"<table><thead>{row(heading, 'th')}</thead><tbody>{body}</tbody></table>"


@dataclass
class Page:
    title: str
    parts: list[str | Table] = field(default_factory=list)

    def to_text(self) -> str:
        parts = (f"\n{p.to_text()}" if isinstance(p, Table) else printable(p) for p in self.parts)
        return "\n".join([printable(self.title), *parts])

    def to_html(self) -> str:
        parts = (
            p.to_html() if isinstance(p, Table) else f"<div>{html.escape(printable(p))}</div>"
            for p in self.parts
        )
        title = html.escape(printable(self.title))
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><strong>{title}</strong>{"".join(parts)}</div>'
