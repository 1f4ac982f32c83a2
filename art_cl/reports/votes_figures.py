"""The curve of certified accuracy."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from art_cl.reports.style import BLUE, Picture, panels, render


def pictures(run: Mapping[str, Any], exhibits: Mapping[str, np.ndarray], suffix: str) -> Iterator[Picture]:
    if "radius" in exhibits:
        caption = f"Certified accuracy against the poison: {run['spec']['learner']} on {run['spec']['dataset']}."
        yield render(f"radii{suffix}", caption, _draw, exhibits["radius"])


def _draw(radius: np.ndarray) -> Figure:
    figure, ((axes,),) = panels(1, 1, 4.5, 3)
    counts = np.arange(radius.max() + 2)
    axes.step(counts, 100 * (1 - np.sort(radius).searchsorted(counts) / len(radius)), color=BLUE, where="post")
    axes.set(xlabel="poisoned training samples", ylabel="certified accuracy, %", ylim=(0, 100))
    return figure
