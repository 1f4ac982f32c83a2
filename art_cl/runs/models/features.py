"""A frozen backbone's features, as jobs that workers can share."""

from functools import partial

from art_cl.data.tasks import Dataset
from art_cl.execution.jobs import Job, Outcome
from art_cl.progress import Progress
from art_cl.runs.models.config import ModelConfig

_SAMPLES_A_JOB = 1024


def feature_jobs(config: ModelConfig, data: Dataset) -> list[Job]:
    """Each puts one block's features in the store. Texts were encoded as they were read."""
    if not (source := config.backbone) or data.encode_texts or not config.model.values["frozen"]:
        return []
    settings = {"features": source.fingerprint, "precision": config.precision, "data": data.fingerprint}
    blocks = (
        (number, place, start)
        for number, task in enumerate(data.tasks)
        for place, part in enumerate(task)
        for start in range(0, len(part), _SAMPLES_A_JOB)
    )
    return [Job(settings | {"block": block}, 1, partial(_store, config, *block), data) for block in blocks]


def _store(config: ModelConfig, task: int, part: int, start: int, data: Dataset, progress: Progress) -> Outcome:
    config.build(seed=0).first.store_features(data.tasks[task][part].x[start : start + _SAMPLES_A_JOB])
    return Outcome({})
