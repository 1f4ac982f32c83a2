"""An audit, beside one training on its batch. Needs the MNIST files."""

from collections.abc import Iterator
from functools import partial

from scipy import ndimage

from art_cl import AttackSpec, AuditSpec, run_audit
from art_cl.data.benchmark import SMALL
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.split import Split
from art_cl.estimators.model import ContinualModel
from art_cl.progress import silent
from art_cl.runs.batch.case import Case
from art_cl.runs.models.config import ModelConfig
from experiments.benchmarks.timing import Comparison, side_by_side

CELLS = [("cnn", 1000), ("mlp", 5000)]


def run() -> Iterator[Comparison]:
    data = load_source("mnist", data_folder()).reduced(train_rows=10_000, holdout=False, test_rows=2000)
    (x, y), (x_test, y_test) = (part.xy for part in data.tasks[0])
    for name, rows in CELLS:
        first = ModelConfig.of(AttackSpec(model=name, epochs=3), SMALL, data).build(seed=0)
        first.learn(Split(x[:5000], y[:5000]))
        turned = ndimage.rotate(x[-rows:], 15, axes=(2, 3), reshape=False, order=0)
        spec = AuditSpec(model=first.first.model, old=(x[:5000], y[:5000], x_test, y_test), new=(turned, y[-rows:]))
        case = Case.first(spec, None, silent)
        start = case.with_old_task_closed()
        audit, training = side_by_side(
            partial(run_audit, spec), partial(_learn_on_a_fork, start, case.batch.task.train), rounds=3
        )
        yield Comparison(f"auditing {rows:,} samples, {name}", audit, "one training", training)


def _learn_on_a_fork(model: ContinualModel, batch: Split) -> None:
    model.fork().learn(batch)
