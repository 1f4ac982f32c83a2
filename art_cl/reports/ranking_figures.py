"""Protection against cost."""

from matplotlib.figure import Figure

from art_cl.reports.ranking import Ranking, measure, undefended
from art_cl.reports.style import BLUE, GREEN, GREY, VERMILION, Picture, panels, render, within_percent


def picture(ranking: Ranking, setting: str, suffix: str) -> Picture:
    caption = (
        f"For each defence, {measure(ranking)} under its worst attack, against what the mean task "
        f"pays for it on clean data: {setting}. Upper left is best, green is certified, and bars are 95% intervals."
    )
    return render(f"protection-against-cost{suffix}", caption, _draw, ranking)


def _draw(ranking: Ranking) -> Figure:
    figure, ((axes,),) = panels(1, 1, 7.0, max(3.4, 0.21 * len(ranking)))
    none = undefended(ranking)
    axes.axhline(100 * none.attacked["mean"], color=GREY, linewidth=0.8, linestyle="--")
    for place, entry in enumerate(ranking):
        cost, kept = entry.average_cost, entry.attacked
        point = 100 * cost["mean"], 100 * kept["mean"]
        colour = VERMILION if entry is none else GREEN if entry.certified else BLUE
        axes.errorbar(*point, 100 * (kept["ci95"] or 0), color=colour, marker="o", markersize=5, elinewidth=0.8)
        # In a column by rank, since the points of weak defences lie on top of each other.
        beside = 1.03, 1 - (place + 0.5) / len(ranking)
        line = {"arrowstyle": "-", "color": "#cccccc", "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(entry.name, point, beside, textcoords="axes fraction", va="center", color=colour, arrowprops=line)
    axes.set(xlabel="points that the mean task loses on clean data", ylabel="old task under attack, %")
    within_percent(axes)
    return figure
