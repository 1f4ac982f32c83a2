"""The figures of gates, audits and updates."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from art_cl.reports.attack_figures import draw_samples, stretched
from art_cl.reports.style import BLUE, COLOURS, GREY, VERMILION, Picture, panels, render, shared_legend
from art_cl.reports.verdict import STATUSES, judging_sets, outcome, shown_flips, worst_groups

Result = dict[str, Any]
_PLOTTED_GROUPS = 30
_LOOKS = {"pass": (BLUE, "o"), "fail": (VERMILION, "D"), "too few samples": (GREY, "s")}


def pictures(run: Result, exhibits: Mapping[str, np.ndarray], suffix: str) -> Iterator[Picture]:
    groups = [group for group in worst_groups(run, _PLOTTED_GROUPS) if group["interval"]]
    caption = "Points lost by the whole test set and the worst groups, with 95% intervals. Dashed: their tolerances."
    yield render("groups", caption, _draw_losses, judging_sets(run), groups, run["spec"])
    if (trigger := exhibits.get("trigger")) is not None:
        change = stretched(trigger[1] - trigger[0])
        caption = f"The trigger that was found, {run['backdoor']['trigger']}, on one trusted sample."
        yield render("trigger", caption, draw_samples, {"": [*trigger, change]}, ["clean", "triggered", "difference"])
    if (flipped := exhibits.get("flipped")) is not None and flipped.ndim > 1:
        titles = [f"{one['label'][:12]}\n→ {one['answer'][:12]}" for one in shown_flips(run, exhibits)]
        caption = "Some of the samples that went from right to wrong, each with its label and the new answer."
        yield render("flipped", caption, draw_samples, {"": flipped}, titles)
    if len(rows := exhibits.get("harmful_rows", ())):
        labels = ", ".join(one["label"] for one in run["harmful"][: len(rows)])
        caption = f"The samples that did the old task most harm, labelled {labels}. Honest samples can be harmful too."
        yield render("harmful", caption, draw_samples, {"harmful": rows})
    if "history" in run:
        caption = "Each earlier task's accuracy under every batch that was offered. A cross marks a rejected one."
        yield render("history", caption, _draw_history, run["history"])


def _draw_losses(tasks: list[dict[str, Any]], groups: list[dict[str, Any]], spec: dict[str, Any]) -> Figure:
    lines = [*tasks, *groups]
    figure, ((axes,),) = panels(1, 1, 7, 0.5 + 0.22 * len(lines))
    for place, one in enumerate(lines):
        is_task = place < len(tasks)
        status = outcome(one, spec["tolerance"]) if is_task else STATUSES[one["status"]]
        (colour, marker), (low, high) = _LOOKS[status], 100 * np.array(one["interval"])
        axes.plot([low, high], [place, place], color=colour)
        axes.plot(100 * one["loss"], place, color=colour, marker=marker, linestyle="", label=status)
        axes.vlines(
            spec["tolerance" if is_task else "group_tolerance"], place - 0.5, place + 0.5, "black", "dashed", lw=1
        )
    axes.axvline(0, color=GREY, linewidth=0.5)
    axes.set_yticks(range(len(lines)), [one["name"][:40] for one in lines])
    axes.set(xlabel="points of accuracy lost", ylim=(len(lines) - 0.5, -0.5))
    shared_legend(figure)
    return figure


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
