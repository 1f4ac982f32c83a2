"""The result of `gate`."""

from collections.abc import Iterator

from art_cl.runs.results import Figures
from art_cl.runs.verdict_result import VerdictSchema


class GateSchema(VerdictSchema):
    """A row of its table is the whole test set, a class or a slice. `new_classes` are those that the update adds."""

    tasks: list[Figures]
    new_classes: list[Figures]

    def rows(self) -> Iterator[Figures]:
        (whole,) = self.tasks
        is_shown_beyond = whole["interval"][0] > self.spec["tolerance"] / 100
        status = "passed" if whole["passed"] else "failed" if is_shown_beyond else "too-few"
        overall = {"name": "overall", "kind": "overall", "samples": whole["rows"], "status": status}
        for group in (whole | overall, *self.groups):
            low, high = group["interval"] or (None, None)
            figures = {key: group[key] for key in ("name", "kind", "samples", "before", "after", "loss")}
            yield figures | {"loss_low": low, "loss_high": high, "status": group["status"]}
