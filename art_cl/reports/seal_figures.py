"""The figure of a sealed sequence."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from art_cl.reports.seal import dearest
from art_cl.reports.style import BLUE, GREEN, GREY, VERMILION, Picture, panels, render, shared_legend

Result = dict[str, Any]


def pictures(run: Result, exhibits: Mapping[str, np.ndarray], suffix: str) -> Iterator[Picture]:
    if run["covers"]:  # with a head a task there is no cover to choose
        caption = (
            f"What a higher cover certifies, and what later tasks pay for it: {run['spec']['learner']} on "
            f"{run['spec']['dataset']}. Points are labelled with their cover, and the ring marks this run's."
        )
        yield render(f"cover{suffix}", caption, _draw_covers, run)


def _draw_covers(run: Result) -> Figure:
    figure, ((trade, average),) = panels(1, 2, 4.2, 3.2)
    covers = [entry["cover"] for entry in run["covers"]]
    certified, price, sealed, unsealed = (
        100 * np.array([entry[key] for entry in run["covers"]])
        for key in ("certified_accuracy", "price", "accuracy", "unsealed_accuracy")
    )
    worst = price[:, 1:].max(axis=1)
    own = 100 * dearest(run)[1]["price"], 100 * run["tasks"][0]["certified_accuracy"]
    trade.plot(worst, certified[:, 0], color=BLUE, marker="o", label="task 1, certified")
    trade.plot(*own, "o", color=VERMILION, markersize=13, fillstyle="none")
    for cover, *place in zip(covers, worst, certified[:, 0], strict=True):
        trade.annotate(f"{cover:g}", place, xytext=(8, -9), textcoords="offset points", fontsize=8)
    trade.set(xlabel="points paid by the later task that pays most", ylabel="certified accuracy, %", ylim=(0, 100))
    trade.margins(x=0.12)
    average.plot(covers, sealed.mean(axis=1), color=GREEN, marker="^", label="average task, sealed")
    average.plot(covers, unsealed.mean(axis=1), color=GREY, linestyle="--", label="average task, unsealed")
    average.set(xlabel="cover", ylabel="final accuracy, %", ylim=(0, 100))
    shared_legend(figure)
    return figure
