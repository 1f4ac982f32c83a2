"""A curve for each number that a study sweeps."""

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from art_cl.reports import study, style
from art_cl.reports.naming import distinguishing, label, shared, with_numbers_apart
from art_cl.reports.style import Picture, panels, render, shared_legend, within_percent
from art_cl.reports.tables import Estimate

Result = dict[str, Any]
Curves = dict[str, Estimate]
Panel = list[tuple[float, Curves]]

MAX_PANELS = 24
_NOT_AXES = ("seed", "seeds", "first_seed", "target_task")
_FROM_ZERO = ("ratio", "eps")  # where the clean arm is the first point
_LOOKS = {
    **style.ARMS,
    **{"mean task": (style.GREEN, "o"), "target": (style.BLUE, "s"), "last task": (style.ORANGE, "^")},
    **{"task 1, certified": (style.BLUE, "o"), "task 1": (style.SKY, "s")},
}


class _Kind(NamedTuple):
    name: str
    quantity: str
    curves: Callable[[Result], Curves]


def pictures(result: Result) -> Iterator[Picture]:
    kinds = {
        _Kind("error", "the target task's final error", _errors): study.attacked(result),
        _Kind("accuracy", "final accuracy without an attack", _accuracies): study.unattacked(result),
        _Kind("certified", "final accuracy under seals", _sealed): study.runs_of(result, "seal"),
    }
    for kind, runs in kinds.items():
        specs = [with_numbers_apart(run["spec"]) for run in runs]
        names = distinguishing(specs)
        for axis in (name for name in names if name not in _NOT_AXES):
            if found := _panels(axis, [name for name in names if name != axis], specs, list(map(kind.curves, runs))):
                yield _picture(kind, axis, found, shared([run["spec"] for run in runs]))


def _panels(axis: str, others: list[str], specs: Sequence[dict[str, Any]], curves: list[Curves]) -> dict[str, Panel]:
    """Only where this axis alone differs between runs."""
    groups: dict[str, Panel] = defaultdict(list)
    for spec, own in zip(specs, curves, strict=True):
        if type(spec.get(axis)) in (int, float):
            groups[label(spec, others)].append((spec[axis], own))
    return {title: sorted(points, key=lambda point: point[0]) for title, points in groups.items() if len(points) > 1}


def _picture(kind: _Kind, axis: str, found: dict[str, Panel], setting: str) -> Picture:
    words = axis.replace("_", " ")
    caption = f"{kind.quantity.capitalize()} against {words}: {setting}. Bars are 95% intervals."
    if len(found) > MAX_PANELS:
        caption += f" Only the first {MAX_PANELS} of {len(found)} settings are drawn."
    name = f"{kind.name}-against-{re.sub('[^a-z0-9]+', '-', axis.lower())}"
    return render(name, caption, _draw, kind.quantity, words, dict(list(found.items())[:MAX_PANELS]))


def _errors(run: Result) -> Curves:
    return {arm: one["target"] | {"mean": 1 - one["target"]["mean"]} for arm, one in run["summary"]["arms"].items()}


def _accuracies(run: Result) -> Curves:
    arm = study.last_arm(run)
    return {"mean task": arm["average"], "target": arm["target"], "last task": arm["final"][-1]}


def _sealed(run: Result) -> Curves:
    first, last = run["tasks"][0], run["tasks"][-1]
    drawn = {"task 1, certified": (first, "certified_accuracy"), "task 1": (first, "accuracy")}
    drawn["last task"] = last, "accuracy"
    return {name: {"mean": task[key], "ci95": task["ci95"][key]} for name, (task, key) in drawn.items()}


def _draw(quantity: str, axis: str, found: dict[str, Panel]) -> Figure:
    columns = min(3, len(found))
    # One scale for all panels, or a loss of 3 points would look as steep as one of 40.
    figure, grid = panels(math.ceil(len(found) / columns), columns, 3.1 if columns > 1 else 4.5, 2.8, sharey=True)
    for axes in grid.flat[len(found) :]:
        axes.set_visible(False)
    for axes, (title, points) in zip(grid.flat, found.items(), strict=False):
        (least, first), (most, _) = points[0], points[-1]
        if axis in _FROM_ZERO and "poisoned" in first:
            points = [(0, {arm: first["defended-clean" if "defended" in arm else "clean"] for arm in first}), *points]
        elif 0 < 30 * least <= most:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")  # its own would need mathematical text, which is off
            axes.minorticks_off()
        for name in first:
            colour, marker = _LOOKS[name]
            lines = ((x, 100 * own[name]["mean"], 100 * (own[name]["ci95"] or 0)) for x, own in points)
            axes.errorbar(*zip(*lines, strict=True), color=colour, marker=marker, markersize=5, capsize=3, label=name)
        axes.set(title=textwrap.fill(title, 38), xlabel=axis)
    within_percent(grid[0, 0])
    figure.supylabel(f"{quantity.removeprefix('the ')}, %", fontsize=10)
    shared_legend(figure)
    return figure
