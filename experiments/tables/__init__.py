"""The docs' tables, made from the files in experiments/results. Each stands in a page between two comments."""

import re
from pathlib import Path

from experiments.tables import (
    attacks,
    backdoors,
    certificates,
    cifar,
    defences,
    learners,
    performance,
    reproduction,
    seal,
    updates,
    votes,
)

DOCS = Path(__file__).parents[2] / "docs"
_PAGES = attacks, backdoors, certificates, cifar, defences, learners, performance, reproduction, seal, updates, votes
TABLES = {name: maker for page in _PAGES for name, maker in page.TABLES.items()}
PLACE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str) -> str:
    return PLACE.sub(lambda place: place[1] + TABLES[place[2]]() + place[3], page)
