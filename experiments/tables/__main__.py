"""python -m experiments.tables rewrites the docs' tables."""

from experiments.tables import DOCS, filled

for path in DOCS.rglob("*.md"):
    path.write_text(filled(path.read_text("utf-8")), "utf-8")
