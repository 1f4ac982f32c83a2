"""The source and the target of a certify run."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.tasks import Dataset, Task
from art_cl.defences.domain_adversarial.defence import checked_target
from art_cl.defences.domain_adversarial.encoder import Encoder, is_text
from art_cl.errors import InputError
from art_cl.progress import Progress
from art_cl.runs.certify.linear.spec import CertifySpec


class Domains(NamedTuple):
    """`target` holds flat samples from 0 to 1, of as many classes as the source has."""

    source: Dataset
    target: Dataset | None
    target_name: str


def load_domains(spec: CertifySpec, data_dir: str | Path | None, progress: Progress) -> Domains:
    folder = data_folder(data_dir)
    source = load_source(spec.source, folder, progress, **spec.reading).reduced(spec.train_rows, spec.holdout)
    nb_classes = len(source.classes)
    name = spec.target or ("digits17" if nb_classes == 2 else "digits" if nb_classes <= 10 else "none")
    if name == "none":
        return Domains(source, None, name)
    target = load_source(name, folder, progress)
    (task,) = target.tasks
    if is_text(task.train.x):
        raise InputError(f"The target {name} holds texts, but a map needs numbers or images to imitate.")
    if len(target.classes) < nb_classes:
        raise InputError(
            f"The source has more classes ({nb_classes}) than the target ({len(target.classes)}); "
            "leave --target out for one that has enough."
        )
    encoder, used = Encoder.fit(task.train.x), task.test.y < nb_classes
    train = checked_target(encoder(task.train.x).clip(0, 1), task.train.y, nb_classes)
    flat = Task.of_arrays(*train, encoder(task.test.x[used]), task.test.y[used])
    return Domains(source, replace(target, tasks=(flat,), classes=target.classes[:nb_classes]), name)
