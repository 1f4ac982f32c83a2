"""The one registry of what commands compute. A new kind of result is one entry here.

Entries are import paths, so that listing them loads nothing.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """Where the parts of one kind of result live, below `art_cl`.

    :param schema: the pydantic model of its `result.json`.
    :param words: a module with `tables(result)`, `findings(result)` and `notes(result)`, and perhaps
        `small_print(result)`, which only the report's page shows.
    :param figures: a module with `pictures(result, exhibits, suffix)`.
    :param load: from its spec, the data folder and a progress callback, to its data. Only for runs of a study.
    :param plan: from its spec and those data, to its jobs.
    """

    schema: str
    words: str
    figures: str = ""
    load: str = ""
    plan: str = ""


_TASKS = "runs.tasks:load_sequence"
KINDS = {
    "attack": Kind(
        "runs.attack.result:AttackSchema",
        "reports.attack",
        "reports.attack_figures",
        _TASKS,
        "runs.attack.run:plan_attack",
    ),
    "seal": Kind(
        "runs.certify.result:SealSchema", "reports.seal", "reports.seal_figures", _TASKS, "runs.certify.seal:plan_seal"
    ),
    "budget": Kind(
        "runs.certify.result:BudgetSchema",
        "reports.budget",
        "reports.budget_figures",
        _TASKS,
        "runs.certify.budget:plan_budget",
    ),
    "votes": Kind(
        "runs.certify.result:VotesSchema",
        "reports.votes",
        "reports.votes_figures",
        _TASKS,
        "runs.certify.votes:plan_votes",
    ),
    "certify": Kind(
        "runs.certify.result:LinearSchema",
        "reports.certify",
        "reports.certify_figures",
        "runs.certify.linear.domains:load_domains",
        "runs.certify.linear.run:plan_linear",
    ),
    "gate": Kind("runs.gate.result:GateSchema", "reports.gate", "reports.verdict_figures"),
    "audit": Kind("runs.audit.result:AuditSchema", "reports.audit", "reports.verdict_figures"),
    "update": Kind("runs.update.result:UpdateSchema", "reports.update", "reports.verdict_figures"),
    "study": Kind("studies.result:StudySchema", "reports.study_tables"),
}


def find(kind: str, part: str) -> Any:
    """Import one field of a `Kind`."""
    return resolve_name(f"art_cl.{getattr(KINDS[kind], part)}")
