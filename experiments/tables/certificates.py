"""The tables of docs/measured/certificates.md."""

from typing import Any

from art_cl.reports.certify import bound, certified, final_space
from art_cl.reports.tables import percent
from experiments.tables.stored import Makers, markdown, one_run, runs

PUBLISHED = {"mnist17": "0.0455", "imdb": "1.08", "svhn17": "1.589"}
PUBLISHED_MAPPED = {"imdb": "1.45e-6", "svhn17": "2.08e-6"}
_FIGURES = ["test accuracy", "accepted", "U at 0.03", "U at 0.3", "attack's loss at 0.3", "certified at 0.3"]


def _figures(space: dict[str, Any]) -> list[str]:
    *_, small, large = space["budgets"]
    shares = (percent(space[key]) for key in ("test_accuracy", "honest_acceptance"))
    return [*shares, bound(small), bound(large), f"{large['attack_loss']:.4f}", certified(large)]


def spaces() -> str:
    alone = one_run("certificates", source="mnist17")
    rows = [["mnist17", "no map", PUBLISHED["mnist17"], *_figures(final_space(alone))]]
    for source, mapped in PUBLISHED_MAPPED.items():
        sound, paper = (one_run("certificates", source=source, protocol=name, seed=0) for name in ("sound", "paper"))
        rows += [
            [source, "no map", PUBLISHED[source], *_figures(paper["spaces"]["source"])],
            [source, "sound", "–", *_figures(final_space(sound))],
            [source, "paper", mapped, *_figures(final_space(paper))],
            [source, "paper, labels shuffled", "–", *_figures(paper["shuffled_label_control"])],
        ]
    rows.append(
        ["imdb", "sound, 5,000 reviews behind e5-small-v2", "–", *_figures(final_space(one_run("imdb-encoder")))]
    )
    return markdown(["source", "protocol", "published U", *_FIGURES], rows, labels=2)


def clean_rows() -> str:
    chosen = [
        *runs("clean-rows"),
        *(one_run("certificates", source=name, protocol="sound", seed=0) for name in PUBLISHED_MAPPED),
    ]
    rows = (
        [
            run["spec"]["source"],
            f"{run['data']['train_rows'][0]:,}",
            percent(run["clean_only_accuracy"]),
            *_figures(final_space(run)),
        ]
        for run in chosen
    )
    return markdown(["source", "clean samples", "clean-only", *_FIGURES], rows)


TABLES: Makers = {"certificates": spaces, "clean-rows": clean_rows}
