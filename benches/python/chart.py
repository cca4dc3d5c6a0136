"""Draws the chart of recall against latency."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

# Each point is a median latency in milliseconds and a recall.
Curve = list[tuple[float, float]]


def draw(curves: Mapping[str, Curve], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for (name, curve), marker in zip(curves.items(), "os*D^v", strict=True):
        size = 14 if marker == "*" else 5
        axes.plot(*zip(*curve, strict=True), marker=marker, markersize=size, label=name)
    axes.set(xscale="log", xlabel="Median latency, ms", ylabel="Recall@10")
    axes.set_title("Top 10 of 100,000 vectors: up and left is better")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
