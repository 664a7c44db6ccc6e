"""The results as Markdown tables and as a plot."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.engine.rows import Row

PLAIN, ZSTD = "tapehead, plain", "tapehead, zstd"


class Target(NamedTuple):
    title: str
    row: str
    ours: str
    against: str
    floor: float | None = None
    goal: float | None = None


TARGETS = [
    Target("append, buffered, plain", "append, buffered", PLAIN, "JSONL", 1.0, 1.3),
    Target("append, flush, plain", "append, flush", PLAIN, "JSONL", 0.95, 1.1),
    Target("append, flush, plain", "append, flush", PLAIN, "SQLite", 4, 10),
    Target("append, flush, zstd", "append, flush", ZSTD, "JSONL in zstd", 0.9, 1.2),
    Target("payloads(), plain", "replay as bytes", PLAIN, "JSONL", 1.5, 3),
    Target("replay(), plain", "replay as Frames", PLAIN, "JSONL", 1.0, 2),
    Target("replay() and json(), plain", "replay as dicts", PLAIN, "JSONL", 1.0, 1.3),
    Target("payloads(), zstd", "replay as bytes", ZSTD, "JSONL in zstd", 1.0, 2),
    Target("verify, plain", "verify", PLAIN, "bare read", 0.7, 1.0),
]
# The same reads, of files written one flushed append at a time.
TARGETS += [
    Target(f"{target.title}, flushed", target.row, f"{target.ours}, flushed", f"{target.against}, flushed")
    for target in TARGETS[4:]
]


def fastest(row: Row) -> Row:
    """One figure for a store that ran in several settings."""
    best: Row = {}
    for name, figure in row.items():
        store = name.partition(" @")[0]
        best[store] = min(figure, best.get(store, figure))
    return best


def ratio(target: Target, times: dict[str, Row]) -> float | None:
    row = times.get(target.row, {})
    return row[target.against] / row[target.ours] if target.against in row else None


def markdown(results: dict[str, Any]) -> str:
    workloads = results["workloads"]
    headline = [
        [t.title, t.against, *(_judged(ratio(t, w["times"]), t) for w in workloads.values()), t.floor, t.goal]
        for t in TARGETS
    ]
    parts = ["### Times faster", _table(["tapehead", "against", *workloads, "floor", "goal"], headline)]
    for name, workload in workloads.items():
        if "bulk" not in workload["times"]:
            continue  # a longer copy of another workload, whose ratios are enough
        rows = workload["times"] | {"size": workload["size"], "memory, MB": workload["memory"]}
        stores = sorted({store: None for row in rows.values() for store in row}, key=_order)
        parts += [
            f"### The {name} workload",
            f"{workload['records']:,} records, {workload['bytes'] / 1e6:.1f} MB. "
            f"The seals take {workload['index_percent']:.2f}% of that.",
            _table(["", *rows], ([store, *(row.get(store) for row in rows.values())] for store in stores)),
        ]
    faults = ([store, *found.values()] for store, found in results["faults"].items())
    parts += ["### Faults", _table(["", "a flipped bit", "a torn tail"], faults)]
    if results["scale"]:
        parts += ["### Scale", _table(["", "measured"], results["scale"].items())]
    return "\n\n".join(parts) + "\n"


def _order(store: str) -> tuple[bool, bool, str]:
    return not store.startswith("tapehead"), store.startswith("bare"), store * store.startswith("tapehead")


def _judged(value: float | None, target: Target) -> str | float | None:
    return f"**{value:.2f}**, missed" if value and target.floor and value < target.floor else value


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *([_cell(value) for value in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    workloads = results["workloads"]
    targets = [t for t in TARGETS if ratio(t, workloads["small"]["times"])]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(workloads)
    for i, (name, workload) in enumerate(workloads.items()):
        places = [n + (i + 0.5) * height - 0.4 for n in range(len(targets))]
        ratios = [ratio(target, workload["times"]) or 1 for target in targets]
        bars = axes.barh(places, [value - 1 for value in ratios], height, left=1, label=name)
        axes.bar_label(bars, ["" if value == 1 else f"{value:.2f}" for value in ratios], padding=3, fontsize=8)
    axes.set_yticks(range(len(targets)), [f"{target.title} / {target.against}" for target in targets])
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 4, 8, 16], map(str, ticks))
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("times faster than the peer")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)
