"""The figure of a certificate with a budget."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.figure import Figure

from art_cl.reports.style import BLUE, Picture, panels, render


def pictures(run: Mapping[str, Any], exhibits: object, suffix: str) -> Iterator[Picture]:
    caption = f"What each budget certifies of the old tasks: {run['spec']['learner']} on {run['spec']['dataset']}."
    yield render(f"budget{suffix}", caption, _draw, run["budgets"])


def _draw(entries: list[dict[str, Any]]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 4.5, 3)
    budgets, shares = zip(*((100 * one["budget"], 100 * one["old_tasks"]["mean"]) for one in entries), strict=True)
    axes.plot(budgets, shares, color=BLUE, marker="o")
    axes.set(xlabel="changed samples, % of each later class", ylabel="certified accuracy, %", ylim=(0, 100))
    return figure
