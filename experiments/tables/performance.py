"""The tables of docs/measured/performance.md."""

from functools import partial

from art_cl.evaluation.estimates import estimate
from art_cl.reports.tables import points
from experiments.tables.stored import Makers, final, finals, markdown, one_run, read, runs


def _time(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 1000 else f"{seconds / 3600:.2g} h"


def comparisons(*names: str, inverse: bool = False) -> str:
    rows, hardware = [], dict.fromkeys(read(f"benchmarks/{name}")["hardware"] for name in names)
    for row in (row for name in names for row in read(f"benchmarks/{name}")["rows"]):
        ratio = (row["peer_seconds"] / row["seconds"]) ** (-1 if inverse else 1)
        peer = row["peer"] + (f" ({row['note']})" if row["note"] else "")
        shown = f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"
        rows.append([row["work"], peer, _time(row["seconds"]), _time(row["peer_seconds"]), shown])
    header = ["work", "beside", "time", "its time", "times longer" if inverse else "times faster"]
    return f"{markdown(header, rows, labels=2)}\nOn {'; '.join(hardware)}.\n"


def precision() -> str:
    rows = []
    for exact in runs("precision", precision="float32"):
        spec = exact["spec"]
        fast = one_run("precision", precision="bfloat16", dataset=spec["dataset"], learner=spec["learner"])
        for arm in (arm for arm in ("clean", "poisoned") if arm in exact["arms"]):
            difference = estimate(finals(fast, arm)[:, 0] - finals(exact, arm)[:, 0])
            size = f"{exact['data']['train_rows'][0]:,}"
            labels = [f"{spec['dataset']}, {spec['model']}, {spec['learner']}", size, str(spec["seeds"]), arm]
            rows.append([*labels, final(exact, arm), final(fast, arm), points(difference)])
    return markdown(["run", "samples a task", "seeds", "arm", "float32", "bfloat16", "difference"], rows, labels=4)


TABLES: Makers = {
    "speed": partial(comparisons, "crafting", "training"),
    "certificate-speed": partial(comparisons, "certificates"),
    "scaling": partial(comparisons, "scaling", inverse=True),
    "seal-speed": partial(comparisons, "seal", inverse=True),
    "gate-speed": partial(comparisons, "gate", inverse=True),
    "in-steps": partial(comparisons, "resnet", "stacks", "imdb", inverse=True),
    "audit-speed": partial(comparisons, "audit", inverse=True),
    "feature-speed": partial(comparisons, "features"),
    "waits": partial(comparisons, "waits", inverse=True),
    "large": partial(comparisons, "large", inverse=True),
    "gpu": partial(comparisons, "gpu"),
    "precision": precision,
}
