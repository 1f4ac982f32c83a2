"""The tables of docs/measured/defences.md."""

from functools import partial

from art_cl.reports import ranking
from art_cl.reports.tables import percent
from art_cl.studies.ranking import rankings
from experiments.tables.stored import Makers, markdown, runs


def table(study: str, place: int = 0) -> str:
    found = rankings(runs(study))[place]
    return f"{ranking.table(found, '', '').markdown()}\n{ranking.recommendation(found)}\n"


def filters() -> str:
    rows = []
    for run in runs("defences-digits", attack="auto"):
        if sieve := run["summary"]["arms"].get("defended", {}).get("filter"):
            name = run["spec"]["defence"][0].partition(":")[0]
            rows.append([name, percent(sieve["dropped_share"]), percent(sieve["recall"])])
    return markdown(["filter", "samples dropped", "poison dropped"], rows)


TABLES: Makers = {
    "filters": filters,
    "defences-digits": partial(table, "defences-digits"),
    "defences-backdoors": partial(table, "defences-backdoors", 1),
}
