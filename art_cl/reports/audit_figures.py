"""The figures of audits and updates."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from art_cl.reports.attack_figures import draw_samples
from art_cl.reports.style import COLOURS, Picture, panels, render, shared_legend

Result = dict[str, Any]


def pictures(run: Result, exhibits: Mapping[str, np.ndarray], suffix: str) -> Iterator[Picture]:
    if len(rows := exhibits.get("harmful_rows", ())):
        labels = ", ".join(one["label"] for one in run["harmful"][: len(rows)])
        caption = f"The samples that did the old task most harm, labelled {labels}. Honest samples can be harmful too."
        yield render("harmful", caption, draw_samples, {"harmful": rows})
    if "history" in run:
        caption = "Each earlier task's accuracy under every batch that was offered. A cross marks a rejected one."
        yield render("history", caption, _draw_history, run["history"])


def _draw_history(history: list[dict[str, Any]]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 6, 3)
    names = dict.fromkeys(task["name"] for entry in history for task in entry["tasks"])
    for name, colour in zip(names, COLOURS, strict=False):
        seen = [
            (number, entry["verdict"], task)
            for number, entry in enumerate(history, 1)
            for task in entry["tasks"]
            if task["name"] == name
        ]
        points = {"accept": [(seen[0][0] - 1, 100 * seen[0][2]["before"])], "reject": []}
        for number, verdict, task in seen:
            points[verdict].append((number, 100 * task["after"]))
        axes.plot(*np.transpose(points["accept"]), color=colour, marker="o", label=name)
        axes.scatter(*np.reshape(points["reject"], (-1, 2)).T, color=colour, marker="x")
    axes.set(xlabel="update", ylabel="accuracy, %", ylim=(None, 100))
    axes.locator_params(axis="x", integer=True)
    shared_legend(figure, columns=3)
    return figure
