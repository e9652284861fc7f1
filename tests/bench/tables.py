"""Prints the benchmark's figures as Markdown, and holds them against their targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tests.bench.timing import Figures

MB = 1e6
Results = Mapping[str, Figures]
Cell = Callable[[Figures], str]


def _time(name: str) -> Cell:
    return lambda f: f"{f[name]:.3g} s" if f[name] >= 1 else f"{f[name] * 1000:.3g} ms"


def _size(name: str) -> Cell:
    return lambda f: f"{f[name] / MB:.3g} MB" if f[name] < 999 * MB else f"{f[name] / MB:.0f} MB"


def _ratio(numerator: str, denominator: str) -> Cell:
    def cell(figures: Figures) -> str:
        ratio = figures[numerator] / figures[denominator]
        return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2f}x"

    return cell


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


@dataclass(frozen=True)
class Target:
    what: str
    figure: Callable[[Results], float]
    bound: float
    is_minimum: bool = False


def _quotient(network: str, numerator: str, denominator: str) -> Callable[[Results], float]:
    return lambda results: results[network][numerator] / results[network][denominator]


def _growth(stack: str, name: str) -> Callable[[Results], float]:
    return lambda results: results[f"{stack}_5000"][name] / results[f"{stack}_500"][name]


V2 = "mobilenet_v2"
STACK_KINDS = ("deep", "deep_mixed")
TARGETS = [
    Target("A daemon's first compile, seconds", lambda r: r[V2]["first"], 1),
    Target("Analysis, ms", lambda r: 1000 * r[V2]["analyze"], 50),
    Target("Daemon and client, MB", lambda r: (r[V2]["daemon_peak"] + r[V2]["client_peak"]) / MB, 150),
    Target("Speed-up from Python", _quotient(V2, "upstream_whole", "python_cold"), 120, is_minimum=True),
    Target("Speed-up from a .pte", _quotient(V2, "upstream_from_passes", "cold"), 120, is_minimum=True),
    Target("Speed-up of partition and convert", _quotient(V2, "upstream_core", "plan"), 40, is_minimum=True),
    Target("A hit, over its floor", _quotient(V2, "hit", "hit_floor"), 2),
    Target(
        "Hits in a row, over their floor (resnet8)",
        _quotient("resnet8", "hit_in_a_row", "hit_in_a_row_floor"),
        2,
    ),
    Target(
        "Daemon above idle, less 20 MB, in models",
        lambda r: (r[V2]["daemon_extra"] - 20 * MB) / r[V2]["model"],
        5,
    ),
    *(
        Target(f"Ten times the nodes ({stack}): {what}", _growth(stack, name), 12)
        for stack in STACK_KINDS
        for what, name in [("cold compile", "cold"), ("memory", "daemon_extra")]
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

    grown = {"Cold compile": "cold", "Partition and convert": "plan", "Daemon above idle": "daemon_extra"}
    if rows := [
        [stack, *(f"{_growth(stack, name)(results):.1f}x" for name in grown.values())]
        for stack in STACK_KINDS
        if {f"{stack}_500", f"{stack}_5000"} <= results.keys()
    ]:
        _print_table("From 500 to 5,000 nodes", ["Stack", *grown], rows)


def print_targets(results: Results) -> bool:
    """Returns whether every target whose figures were measured is met."""
    rows = []
    for target in TARGETS:
        try:
            figure = target.figure(results)
        except KeyError:
            continue
        met = figure >= target.bound if target.is_minimum else figure <= target.bound
        bound = f"{'at least' if target.is_minimum else 'at most'} {target.bound}"
        rows.append(
            [target.what, bound, f"{figure:.4g}" if figure > 999 else f"{figure:.3g}", "yes" if met else "no"]
        )
    if rows:
        _print_table(f"Targets, for {V2} unless named", ["What", "Target", "Measured", "Met"], rows)
    return all(row[-1] == "yes" for row in rows)
