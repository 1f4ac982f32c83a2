"""The figures of certify runs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from art_cl.reports.style import COLOURS, MARKERS, Picture, panels, render, shared_legend

Result = dict[str, Any]
Arrays = Mapping[str, np.ndarray]
_PLOTTED = ("budget", "upper_bound", "attack_loss", "certified_accuracy", "certified_interval")


def pictures(run: Result, exhibits: Arrays, suffix: str) -> Iterator[Picture]:
    spec = run["spec"]
    which = spec["source"] + ("" if spec["target"] == "none" else f" mapped to {spec['target']}")
    if spec["protocol"] == "paper":
        which += " by the published map, which reads the labels"
    caption = f"The bound on the loss (solid) and the worst-case attack's loss (dotted) against the budget: {which}."
    yield render(f"budget{suffix}", caption, _draw_budgets, run)
    if "source_points" in exhibits:
        caption = (
            f"Test samples of two classes with their circles and slabs: {which}. Pale samples fail the filter, "
            "which some do in directions that a plane cannot show."
        )
        yield render(f"regions{suffix}", caption, _draw_regions, run, exhibits)


def _draw_budgets(run: Result) -> Figure:
    sound = run["spec"]["protocol"] == "sound"
    figure, grid = panels(1, 1 + sound, 4.2, 3)
    for colour, marker, (name, space) in zip(COLOURS, MARKERS, run["spaces"].items(), strict=False):
        entries = sorted(space["budgets"], key=lambda entry: entry["budget"])
        series = {key: np.array([entry[key] for entry in entries]) for key in _PLOTTED}
        grid[0, 0].plot(series["budget"], series["upper_bound"], color=colour, marker=marker, label=name)
        grid[0, 0].plot(series["budget"], series["attack_loss"], color=colour, marker="+", linestyle=":")
        if sound:
            grid[0, 1].plot(series["budget"], 100 * series["certified_accuracy"], color=colour, marker=marker)
            grid[0, 1].fill_between(
                series["budget"], *100 * series["certified_interval"].T, color=colour, alpha=0.15, linewidth=0
            )
    grid[0, 0].set(ylabel="hinge loss on the clean samples", ylim=(0, None))
    if sound:
        grid[0, 1].axhline(
            100 * run["clean_only_accuracy"], color="black", linestyle="--", linewidth=1, label="clean-only accuracy"
        )
        grid[0, 1].set(ylabel="certified accuracy, %", ylim=(0, 100))
    budgets = sorted(set(run["spec"]["budget"]))
    for axes in grid.flat:
        axes.set(xlabel="budget", xscale="log" if budgets[0] > 0 else "linear")
        axes.minorticks_off()
        axes.set_xticks(ticks := budgets[:: 1 + len(budgets) // 8], [f"{budget:g}" for budget in ticks])
    shared_legend(figure)
    return figure


def _draw_regions(run: Result, exhibits: Arrays) -> Figure:
    figure, grid = panels(1, len(run["spaces"]), 3.2, 3.2)
    for axes, name in zip(grid.flat, run["spaces"], strict=True):
        space = {key.removeprefix(f"{name}_"): array for key, array in exhibits.items() if key.startswith(f"{name}_")}
        classes = run["target_data" if name == "target" else "data"]["classes"]
        for c, (centre, axis) in enumerate(zip(space["centres"], space["axes"], strict=True)):
            for accepted in (False, True):
                rows = space["points"][(space["labels"] == c) & (space["accepted"] == accepted)]
                legend = f"class {classes[c]}" if accepted else None
                axes.scatter(
                    *rows.T,
                    s=10,
                    color=COLOURS[c],
                    marker=MARKERS[c],
                    alpha=0.8 if accepted else 0.25,
                    linewidths=0,
                    label=legend,
                )
            axes.add_patch(Circle(centre, space["radii"][c], fill=False, color=COLOURS[c]))
            for side in (-1, 1):
                foot, along = (
                    centre + side * space["slabs"][c] * axis,
                    1.2 * space["radii"][c] * np.array([-axis[1], axis[0]]),
                )
                axes.plot(*np.array([foot - along, foot + along]).T, color=COLOURS[c], linestyle="--", linewidth=1)
        axes.set_aspect("equal", adjustable="datalim")
        axes.set(title=name, xlabel="along the slab's axis")
        axes.legend(loc="upper center", ncols=2, fontsize=8, markerscale=1.5, columnspacing=0.5, handletextpad=0)
    return figure
