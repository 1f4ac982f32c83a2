"""A study's runs as one long table."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from art_cl.runs.results import Result

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def tidy_csv(runs: list[Result]) -> str:
    """One row for each run, seed, arm and task; for certify, each run, space and budget."""
    rows = [
        {"run": number, "kind": run["kind"], **run["spec"], **row}
        for number, run in enumerate(runs, 1)
        for row in (_attack_rows(run) if run["kind"] == "attack" else _certify_rows(run))
    ]
    text = io.StringIO()
    columns = dict.fromkeys(column for row in rows for column in row) or dict.fromkeys(("run", "accuracy"))
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _attack_rows(run: Result) -> Iterator[dict[str, Any]]:
    for arm, record in run["arms"].items():
        for seed, accuracy in enumerate(record["accuracy"], run["spec"]["first_seed"]):
            for task, final in enumerate(accuracy[-1]):
                yield {
                    "seed": seed,
                    "arm": arm,
                    "task": task + 1,
                    "accuracy": final,
                    "accuracy_when_learnt": accuracy[task][task],
                }


def _certify_rows(run: Result) -> Iterator[dict[str, Any]]:
    for name, space in run["spaces"].items():
        for budget in space["budgets"]:
            yield {
                "space": name,
                "accuracy": space["test_accuracy"],
                **{key: space[key] for key in ("norm_cap", "clean_loss", "honest_acceptance")},
                **{key: value for key, value in budget.items() if not isinstance(value, list)},
                "clean_only_accuracy": run["clean_only_accuracy"],
            }


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
