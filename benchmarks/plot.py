"""The side-by-side medians as a chart."""

from matplotlib.figure import Figure

from benchmarks.side_by_side import TARGETS

_COLOURS = {"ReqMgr2": "#9aa0a6", "CouchDB": "#d9822b", "SQLite": "#2563a8"}


def draw(medians, path):
    figure = Figure(figsize=(8, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for offset, server in enumerate(name for name in _COLOURS if name in medians):
        rows = [
            (row + 0.27 * (offset - 1), medians[server][call])
            for row, call in enumerate(TARGETS)
            if call in medians[server]
        ]
        label = server if server == "ReqMgr2" else f"reqmgr on {server}"
        bars = axes.barh(*zip(*rows, strict=True), height=0.25, color=_COLOURS[server], label=label)
        axes.bar_label(bars, fmt="%.3g", padding=3, fontsize=8)
    axes.set(xscale="log", xlabel="Median ms, one client (log scale; shorter is better)", xlim=(0.1, 2000))
    axes.set_yticks(range(len(TARGETS)), TARGETS)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path)
