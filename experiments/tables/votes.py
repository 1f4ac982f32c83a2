"""The tables of docs/measured/votes.md."""

import numpy as np

from art_cl.evaluation.estimates import estimate
from art_cl.reports import votes
from art_cl.reports.tables import percent, points
from experiments.tables.stored import Makers, markdown, read, runs


def radii() -> str:
    rows = []
    for run in runs("votes"):
        spec, curve = run["spec"], {entry["poisoned"]: percent(entry["certified_accuracy"]) for entry in run["curve"]}
        voters = f"{int(spec['defence'][0].rpartition('=')[2]):,} ridge heads" if spec["defence"] else spec["learner"]
        figures = percent(run["accuracy"]), votes.radius(run), *(curve.get(count, "–") for count in (500, 1000))
        rows.append([spec["dataset"], spec["model"].rpartition("/")[2], voters, *figures])
    header = ["data", "features", "voters", "accuracy", "median radius", "certified at 500", "at 1,000"]
    return markdown(header, rows, labels=3)


def features() -> str:
    rows = ([one["features"], percent(one["certified"]), votes.radius(one)] for one in read("fixed_features"))
    return markdown(["features", "right, and no tie", "median radius"], rows)


def mapped() -> str:
    trials, rows = read("mapped_votes"), []
    for data, trusted in dict.fromkeys((one["data"], one["trusted"]) for one in trials):
        for way in ("without", "with"):
            own = [one[way] for one in trials if (one["data"], one["trusted"]) == (data, trusted)]
            shares = (points(estimate([one[key] for one in own])) for key in ("alone", "together", "certified"))
            rows.append(
                [data, str(trusted), way, *shares, f"{np.mean([one['median_radius'] or 0 for one in own]):,.0f}"]
            )
    header = ["data", "trusted", "the map", "trusted alone", "with outside", "certified at 100", "median radius"]
    return markdown(header, rows, labels=3)


TABLES: Makers = {"votes": radii, "fixed-features": features, "mapped-votes": mapped}
