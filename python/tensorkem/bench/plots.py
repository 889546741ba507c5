"""The pictures of `bench --report`."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, PercentFormatter

from .report import OPERATIONS, Row

Report = dict[str, list[Row]]


def _setting(row: Row) -> str:
    memory = {"pinned": ", from host memory", "device": ", in its memory"}.get(row["memory"], "")
    return str(row["device"]) + memory + (", one prepared key" if row["keys"] == "one" else "")


def _series(rows: list[Row], name: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[name(row)].append(row)
    return groups


def _colours(rows: list[Row]) -> dict[str, str]:
    return {name: f"C{i}" for i, name in enumerate(sorted(_series(rows, _setting)))}


def _panels(title: str, height: float = 4, **sharing: Any) -> tuple[Figure, dict[str, Axes]]:
    figure = Figure(figsize=(12, height), layout="constrained")
    figure.suptitle(title)
    panels = dict(zip(map(str, OPERATIONS), figure.subplots(1, 3, **sharing), strict=True))
    for operation, axes in panels.items():
        axes.set_title(operation)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _label(axes: Axes, quantity: str, unit: str) -> None:
    """For logarithmic axes. One that spans few decades gets ticks between them."""
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=[1, 2, 5] if high < 300 * low else [1]))
    for axis, suffix in (axes.xaxis, ""), (axes.yaxis, unit):
        axis.set_major_formatter(EngFormatter(suffix))
        axis.set_minor_formatter("")
    axes.set_xlabel(quantity)
    axes.grid(alpha=0.3)


def _against_batch(title: str, rows: list[Row], field: str, unit: str) -> Figure:
    figure, panels = _panels(title, sharey=True)
    for operation, axes in panels.items():
        own = [row for row in rows if row["operation"] == operation]
        for name, line in _series(own, _setting).items():
            points = [row["batch"] for row in line], [row[field] for row in line]
            axes.loglog(*points, ".-", label=name, color=_colours(rows)[name])
    for axes in panels.values():
        _label(axes, "items in a call", unit)
    figure.legend(
        *panels["encaps"].get_legend_handles_labels(), loc="outside lower center", ncols=3
    )
    return figure


def _devices(title: str, rows: list[Row]) -> Figure:
    colours, rate = _colours(rows), EngFormatter("/s", places=1)
    figure, panels = _panels(title, 1.4 + 0.55 * len(colours), sharex=True, sharey=True)
    for operation, axes in panels.items():
        own = [row for row in rows if row["operation"] == operation]
        for name, line in _series(own, _setting).items():
            best = max(line, key=lambda row: row["per_second"])
            share = best["share_of_hashing_ceiling"]
            label = rate(best["per_second"]) + (f" ({share:.0%})" if share else "")
            bar = axes.barh(list(colours).index(name), best["per_second"], color=colours[name])
            axes.bar_label(bar, [label], padding=3)
        axes.set_yticks(range(len(colours)), [name.replace(", ", ",\n", 1) for name in colours])
        axes.set_xlim(0, 1.6 * max(row["per_second"] for row in rows))
        axes.set_xticks([])
    panels["keygen"].invert_yaxis()
    return figure


def _uses(title: str, rows: list[Row], batches: list[Row]) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for i, (device, line) in enumerate(_series(rows, lambda row: row["device"]).items()):
        points = [row["uses"] for row in line], [row["per_second"] for row in line]
        axes.loglog(*points, ".-", color=f"C{i}", label=f"{device}, prepared")
        like = {"device": device, "operation": "encaps", "keys": "distinct"}
        plain = max(row["per_second"] for row in batches if like.items() <= row.items())
        axes.axhline(plain, color=f"C{i}", linestyle=":", label=f"{device}, not prepared")
    axes.set_title(title)
    _label(axes, "uses of each key", "/s")
    axes.legend()
    return figure


def _choice(title: str, rows: list[Row]) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for device, line in _series(rows, lambda row: row["device"]).items():
        points = [row["batch"] for row in line], [row["per_second"] for row in line]
        axes.loglog(*points, "kx" if device == "auto" else "-", label=device)
    axes.set_title(title)
    _label(axes, "items in a call", "/s")
    axes.legend()
    return figure


def _stages(title: str, rows: list[Row]) -> Figure:
    figure, panels = _panels(
        title, 1.5 + 0.3 * max(len(row["stages"]) for row in rows), sharex=True
    )
    for row in rows:
        axes, stages = panels[row["operation"]], row["stages"]
        axes.barh(range(len(stages)), [stage["share"] for stage in stages])
        axes.set_yticks(
            range(len(stages)),
            [s["name"] + f" ({s['permutations']})" * bool(s["permutations"]) for s in stages],
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.invert_yaxis()
    return figure


def draw(report: Report, scheme: str, hardware: str, folder: Path) -> list[Path]:
    batches, uses, stages, choice = (
        [row for row in report[part] if row["scheme"] == scheme]
        for part in ("batches", "uses", "stages", "choice")
    )
    figures = {
        "throughput": _against_batch(f"{scheme}: throughput", batches, "per_second", "/s"),
        "latency": _against_batch(f"{scheme}: time for a call", batches, "seconds", "s"),
        "devices": _devices(f"{scheme}: best rate (and share of the hashing ceiling)", batches),
        "uses": _uses(f"{scheme}: encapsulations, with preparing counted", uses, batches),
    }
    if choice:
        figures["auto"] = _choice(f"{scheme}: encapsulations from NumPy arrays", choice)
    for device, rows in _series(stages, lambda row: row["device"]).items():
        name = f"stages-{device.replace(':', '-')}"
        figures[name] = _stages(
            f"{scheme} on {device}: time by stage (and its Keccak permutations)", rows
        )
    paths = [folder / f"{scheme}-{name}.png" for name in figures]
    for figure, path in zip(figures.values(), paths, strict=True):
        figure.text(0, 1, hardware, va="bottom", size="small", color="0.4")
        figure.savefig(path, dpi=110, bbox_inches="tight")
    return paths
