"""The figures of attack runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from art_cl.reports import style
from art_cl.reports.attack import auc, is_attacked, is_forgetting
from art_cl.reports.naming import label
from art_cl.reports.style import Picture, panels, render, shared_legend, within_percent

Result = dict[str, Any]
Arrays = Mapping[str, np.ndarray]

_MAX_TASKS = 10


def pictures(run: Result, exhibits: Arrays, suffix: str) -> Iterator[Picture]:
    """One run in detail. Those figures are left out for which `exhibits` has no material."""
    which = label(run["spec"], ("dataset", "learner", *(("attack", "ratio") if is_attacked(run) else ())))
    yield render(f"accuracy-over-time{suffix}", f"Accuracy on each task as training goes on: {which}.", _draw_time, run)
    if is_attacked(run) and not is_forgetting(run):
        yield render(
            f"success-over-time{suffix}", f"The attack's success after each task: {which}.", _draw_success, run
        )
    if "triggered" in exhibits:
        lines = {"clean": exhibits["untriggered"], "triggered": exhibits["triggered"]}
        lines["difference"] = stretched(lines["triggered"] - lines["clean"])
        yield render(
            f"trigger{suffix}", "The trigger on test samples, with the difference stretched.", draw_samples, lines
        )
    if samples := {f"task {n}": exhibits[f"task{n}"] for n in range(1, _MAX_TASKS + 1) if f"task{n}" in exhibits}:
        yield render(f"tasks{suffix}", f"Samples of each task of {run['spec']['dataset']}.", draw_samples, samples)
    if len(poisoned := exhibits.get("poisoned_rows", ())):
        rows = {"poisoned": poisoned}
        caption = f"Poisoned samples: {which}."
        if "clean_rows" in exhibits:
            rows = {"clean": exhibits["clean_rows"], **rows, "difference": stretched(poisoned - exhibits["clean_rows"])}
            caption += " The difference is stretched, so that its largest moves are black or white."
        yield render(f"poison{suffix}", caption, draw_samples, rows)
    if "tsne" in exhibits:
        caption = (
            "t-SNE of the attack's samples, half of them poisoned and half unchanged. Overlap proves little: a linear "
            "detector told which samples are poison "
            f"has an AUC of {auc(run['summary']['arms']['poisoned'])}, where 0.5 is invisible and 1 is obvious."
        )
        yield render(f"tsne{suffix}", caption, _draw_tsne, exhibits)


def _draw_time(run: Result) -> Figure:
    curves = {arm: 100 * np.array(summary["over_time"]) for arm, summary in run["summary"]["arms"].items()}
    total, targets = len(curves["clean"]), [number - 1 for number in run["summary"]["targets"]]
    drawn = sorted({targets[0], *np.linspace(0, total - 1, min(total, 5)).round().astype(int).tolist()})
    figure, grid = panels(1, len(drawn), min(2.9, 9.5 / len(drawn)), 2.5, sharex=True, sharey=True)
    for axes, task in zip(grid.flat, drawn, strict=True):
        for arm, accuracy in curves.items():
            colour, marker = style.ARMS[arm]
            axes.plot(
                range(task + 1, total + 1), accuracy[task:, task], color=colour, marker=marker, markersize=4, label=arm
            )
        axes.set(title=f"task {task + 1}" + " (target)" * (task in targets), xlabel="after task")
        axes.locator_params(axis="x", integer=True)
    grid[0, 0].set_ylabel("accuracy, %")
    within_percent(grid[0, 0])
    shared_legend(figure)
    return figure


def _draw_success(run: Result) -> Figure:
    figure, ((axes,),) = panels(1, 1, 6.5, 2.8)
    first = run["summary"]["targets"][0]
    for arm, record in run["arms"].items():
        (colour, marker), success = style.ARMS[arm], 100 * np.mean(record["success"], axis=0)
        axes.plot(range(first, len(success) + 1), success[first - 1 :], color=colour, marker=marker, label=arm)
    axes.set(xlabel="after task", ylabel="success, %", ylim=(-2, 102))
    axes.locator_params(axis="x", integer=True)
    shared_legend(figure)
    return figure


def stretched(difference: np.ndarray) -> np.ndarray:
    """With no change as grey."""
    return 0.5 + difference / (2 * np.abs(difference).max() + 1e-9)


def draw_samples(lines: Mapping[str, np.ndarray], titles: Sequence[str] = ()) -> Figure:
    figure, grid = panels(len(lines), max(map(len, lines.values())), 0.85, 0.8)
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(title, fontsize=8)
    for line, (name, rows) in zip(grid, lines.items(), strict=True):
        for axes, row in zip(line, rows, strict=False):
            aspect = None if row.ndim == 3 else "auto"
            axes.imshow(_image(row).clip(0, 1), cmap="gray", vmin=0, vmax=1, interpolation="nearest", aspect=aspect)
        line[0].set_ylabel(name, rotation=0, ha="right", va="center")
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure


def _image(row: np.ndarray) -> np.ndarray:
    """A colour image, the first channel of any other, or a strip."""
    if row.ndim != 3:
        return row.reshape(1, -1)
    return row.transpose(1, 2, 0) if len(row) == 3 else row[0]


def _draw_tsne(exhibits: Arrays) -> Figure:
    figure, grid = panels(1, 1, 4.2, 3.4)
    for arm, rows in (("clean", ~exhibits["tsne_is_poison"]), ("poisoned", exhibits["tsne_is_poison"])):
        colour, marker = style.ARMS[arm]
        grid[0, 0].scatter(
            *exhibits["tsne"][rows].T, s=12, color=colour, marker=marker, alpha=0.75, linewidths=0, label=arm
        )
    grid[0, 0].set(xticks=[], yticks=[], frame_on=False)
    shared_legend(figure)
    return figure
