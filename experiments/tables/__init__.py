"""The docs' tables, made from the files in experiments/results. Each stands in a page between two comments."""

import re
from pathlib import Path

from experiments.tables import attacks, certificates, defences, performance, reproduction

DOCS = Path(__file__).parents[2] / "docs"
TABLES = attacks.TABLES | certificates.TABLES | defences.TABLES | performance.TABLES | reproduction.TABLES
PLACE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str) -> str:
    return PLACE.sub(lambda place: place[1] + TABLES[place[2]]() + place[3], page)
