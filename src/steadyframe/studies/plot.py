"""Plots of arms, with the spread over seeds."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from steadyframe.report.figures import as_png
from steadyframe.studies.summary import Row


def trade_off(rows: Sequence[Row], *, fidelity: str, steadiness: str, floor: tuple[str, float] | None = None) -> bytes:
    """A PNG file with a line for each method through its strengths. `floor` is a fidelity to mark, with its label."""
    figure = Figure(figsize=(8, 4.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    for method in dict.fromkeys(row.arm["method"] for row in rows):
        line = sorted((row for row in rows if row.arm["method"] == method), key=lambda row: row.arm["alpha"])
        x, y = ([row.figures[name].mean for row in line] for name in (fidelity, steadiness))
        dx, dy = ([row.figures[name].deviation or 0 for row in line] for name in (fidelity, steadiness))
        axes.errorbar(x, y, dy, dx, marker="o" if len(line) > 1 else "D", elinewidth=0.7, label=method)
        for row, point in zip(line, zip(x, y, strict=True), strict=True):
            axes.annotate(f"{row.arm['alpha']:.3g}", point, (5, 4), textcoords="offset points", fontsize=7, alpha=0.7)
    if floor:
        axes.axvline(floor[1], color="grey", linestyle=":", label=floor[0])
    axes.set(xlabel=fidelity.replace("_", " "), ylabel=steadiness.replace("_", " "))
    axes.set_title("Points are labelled with alpha. Bars are one standard deviation over seeds.", fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8)
    return as_png(figure)


def bars(rows: Sequence[Row], name: str, *, logarithmic: bool = False) -> bytes:
    """A PNG file with a bar for each arm."""
    figure = Figure(figsize=(8, 0.28 * len(rows) + 0.9), dpi=110, layout="constrained")
    axes, spreads = figure.subplots(), [row.figures[name] for row in rows]
    labels = [", ".join(map(str, row.arm.values())) for row in rows]
    axes.barh(labels, [one.mean for one in spreads], xerr=[one.deviation or 0 for one in spreads], log=logarithmic)
    axes.invert_yaxis()
    axes.set(xlabel=f"{name}, with one standard deviation over seeds", ymargin=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    return as_png(figure)


def curves(panels: Mapping[str, Sequence[Row]], times: Mapping[int, str], label: str) -> bytes:
    """A PNG file with a line for each model in each panel. `times` has the name of the figure after so many seconds."""
    figure = Figure(figsize=(2 + 3 * len(panels), 3.6), dpi=110, layout="constrained")
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, rows) in zip(grid, panels.items(), strict=True):
        for row in rows:
            line = {seconds: row.figures[name] for seconds, name in times.items() if name in row.figures}
            means, deviations = [one.mean for one in line.values()], [one.deviation or 0 for one in line.values()]
            axes.errorbar(list(line), means, deviations, marker=".", elinewidth=0.7, label=row.arm["model"])
        axes.set(title=title, xlabel="seconds of training", xscale="log")
        axes.set_xticks(list(times), list(map(str, times)))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    grid[0].set_ylabel(label.replace("_", " "))
    grid[-1].legend(frameon=False, fontsize=8)
    return as_png(figure)
