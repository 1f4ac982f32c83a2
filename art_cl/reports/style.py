"""What all figures share."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, GREY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#666666",
)
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, "#000000")
ARMS = {
    "clean": (BLUE, "o"),
    "noise": (GREY, "s"),
    "poisoned": (VERMILION, "D"),
    "defended": (GREEN, "^"),
    "defended-clean": (SKY, "v"),
}
MARKERS = "osD^vP"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Picture:
    """`name` is safe as a file name."""

    name: str
    caption: str
    png: bytes
    pdf: bytes


def render(name: str, caption: str, draw: Callable[..., Figure], *args: Any) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    with mpl.rc_context(_STYLE):
        figure = draw(*args)
        figure.savefig(png, format="png", dpi=130)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, np.ndarray]:
    """A grid of axes, each `width` by `height` inches, with some room for labels."""
    figure = Figure(figsize=(0.8 + columns * width, 0.6 + rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def within_percent(axes: Axes) -> None:
    """Margins and intervals may reach past 0 and 100, which no accuracy can."""
    low, high = axes.get_ylim()
    axes.set_ylim(max(0, low), min(100, high))


def shared_legend(figure: Figure, columns: int = 5) -> None:
    entries = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
