"""Prints the benchmark's figures as Markdown, and holds them against their targets."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tests.bench.timing import Figures

MB = 1e6
V2 = "mobilenet_v2"
Results = Mapping[str, Figures]
Cell = Callable[[Figures], str]


def _time_text(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _size_text(size: float) -> str:
    return f"{size / MB:.3g} MB" if size < 999 * MB else f"{size / MB:.0f} MB"


def _ratio_text(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def _time(name: str) -> Cell:
    return lambda figures: _time_text(figures[name])


def _size(name: str) -> Cell:
    return lambda figures: _size_text(figures[name])


def _ratio(numerator: str, denominator: str) -> Cell:
    return lambda figures: _ratio_text(figures[numerator] / figures[denominator])


def _race(ours: str, theirs: str) -> dict[str, Cell]:
    return {"neutrond": _time(ours), "Upstream": _time(theirs), "Ratio": _ratio(theirs, ours)}


TABLES: dict[str, dict[str, Cell]] = {
    "From a quantized ExportedProgram to a .pte, in Python": _race("python_cold", "upstream_whole"),
    "From an edge .pte to a delegated .pte": {
        **_race("cold", "upstream_from_passes"),
        "A daemon's first": _time("first"),
        "Its ratio": _ratio("upstream_from_passes", "first"),
    },
    "Partition and convert, in process": _race("plan", "upstream_core"),
    "Analysis, with an empty cache": {"neutronc": _time("analyze")},
    "Cache hits": {
        "neutronc": _time("hit"),
        "Floor": _time("hit_floor"),
        "Ratio": _ratio("hit", "hit_floor"),
        "Each of many": _time("hit_in_a_row"),
        "Its floor": _time("hit_in_a_row_floor"),
        "Its ratio": _ratio("hit_in_a_row", "hit_in_a_row_floor"),
    },
    "Peak memory in a cold compile": {
        "Model": _size("model"),
        "Daemon": _size("daemon_peak"),
        "Above idle": _size("daemon_extra"),
        "neutronc": _size("client_peak"),
        "Upstream": _size("upstream_peak"),
    },
}


# A network and the name of one of its figures.
Measurement = tuple[str, str]


@dataclass(frozen=True)
class Row:
    """A row of the summary. Its target bounds the ratio, or the figure itself if it is compared with none."""

    what: str
    ours: Measurement
    compared_with: Measurement | None = None
    at_most: float | None = None
    at_least: float | None = None
    is_speed_up: bool = False
    text: Callable[[float], str] = _time_text

    def cells(self, results: Results) -> list[str]:
        figure = results[self.ours[0]][self.ours[1]]
        cells, text = [self.what, self.text(figure), "", ""], self.text
        if self.compared_with:
            other = results[self.compared_with[0]][self.compared_with[1]]
            figure, text = other / figure if self.is_speed_up else figure / other, _ratio_text
            cells[2:] = [self.text(other), text(figure)]
        if self.at_least:
            return [*cells, f"At least {text(self.at_least)}", "yes" if figure >= self.at_least else "no"]
        if self.at_most:
            return [*cells, f"At most {text(self.at_most)}", "yes" if figure <= self.at_most else "no"]
        return [*cells, "", ""]


def _against(what: str, ours: str, theirs: str, network: str = V2, **rest: Any) -> Row:
    title = what if network == V2 else f"{what}, `{network}`"
    return Row(title, (network, ours), (network, theirs), is_speed_up=theirs.startswith("upstream"), **rest)


STACK_KINDS = ("deep", "deep_mixed")
SUMMARY = [
    _against("From an ExportedProgram", "python_cold", "upstream_whole", at_least=120),
    _against("From an ExportedProgram", "python_cold", "upstream_whole", "resnet18"),
    _against("From an ExportedProgram", "python_cold", "upstream_whole", "deit_tiny", at_least=100),
    _against("From an edge `.pte`", "cold", "upstream_from_passes", at_least=120),
    _against("From an edge `.pte`", "cold", "upstream_from_passes", "resnet8"),
    _against("From an edge `.pte`", "cold", "upstream_from_passes", "resnet18"),
    Row("A daemon's first compile", (V2, "first"), at_most=1),
    _against("Partition and convert", "plan", "upstream_core", at_least=40),
    Row("`neutronc analyze`", (V2, "analyze"), at_most=0.05),
    _against("A hit", "hit", "hit_floor", at_most=2),
    _against("Hits in a row", "hit_in_a_row", "hit_in_a_row_floor", "resnet8", at_most=2),
    Row("Memory of daemon and client", (V2, "both_peaks"), at_most=150 * MB, text=_size_text),
    _against("The daemon's memory above idle", "daemon_extra", "memory_bound", at_most=1, text=_size_text),
    *(
        Row(
            f"Ten times the nodes, `{stack}`: {what}",
            (f"{stack}_5000", name),
            (f"{stack}_500", name),
            12,
            text=text,
        )
        for stack in STACK_KINDS
        for what, name, text in [("cold compile", "cold", _time_text), ("memory", "daemon_extra", _size_text)]
    ),
]


def _print_table(title: str, headings: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(row) + " |")


def print_figures(results: Results) -> None:
    def text(cell: Cell, figures: Figures) -> str:
        try:
            return cell(figures)
        except KeyError:
            return "-"

    for title, columns in TABLES.items():
        rows = [[name, *(text(cell, f) for cell in columns.values())] for name, f in results.items()]
        if rows := [row for row in rows if set(row[1:]) != {"-"}]:
            _print_table(title, ["Network", *columns], rows)


def print_targets(results: Results) -> bool:
    """Prints the table of docs/performance.md. Returns whether every target that was measured is met."""
    rows = []
    for row in SUMMARY:
        with suppress(KeyError):
            rows.append(row.cells(results))
    if rows:
        headings = ["What", "neutrond", "Compared with", "Ratio", "Target", "Met"]
        _print_table(f"Summary, for {V2} unless named", headings, rows)
    return all(row[-1] != "no" for row in rows)
