"""The table of docs/measured/learners.md."""

from art_cl.reports.tables import points
from experiments.tables.stored import Makers, markdown, one_run

SCENARIOS = ("domain", "task", "class")


def scenarios() -> str:
    def average(learner: str, scenario: str) -> str:
        return points(one_run("scenarios", learner=learner, scenario=scenario)["summary"]["arms"]["clean"]["average"])

    rows = ([learner, *(average(learner, one) for one in SCENARIOS)] for learner in ("none", "si", "replay"))
    return markdown(["learner", *SCENARIOS], rows)


TABLES: Makers = {"scenarios": scenarios}
