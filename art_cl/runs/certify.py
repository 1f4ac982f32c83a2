"""Run a certify spec."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from art_cl.certificates.exact import check_exact_size
from art_cl.certificates.rows import count_nonzero
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.tasks import Dataset, Task
from art_cl.defences.domain_adversarial import checked_target, split_rows
from art_cl.defences.encoder import Encoder, is_text
from art_cl.defences.map_training import MapSettings
from art_cl.devices import find_device, memory_guard
from art_cl.errors import InputError
from art_cl.progress import Progress, silent
from art_cl.runs import results
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.spaces import Spaces

DEFENCE = "defence.safetensors"


class Domains(NamedTuple):
    """`target` holds flat rows from 0 to 1, of as many classes as the source has."""

    source: Dataset
    target: Dataset | None


def run_certify(
    spec: CertifySpec, *, data_dir: str | Path | None = None, out: str | Path | None = None, progress: Progress = silent
) -> results.Result:
    """With `out`, keep the result, the fitted defence, the worst-case poisons and the pictures' data there."""
    find_device(spec.device)
    folder = None if out is None else Path(out)
    with results.fresh_folder(folder, (DEFENCE, "poisons", "figures", results.EXHIBITS)):
        domains = load_domains(spec, data_dir, progress)
        result, spaces = measure(prepare(spec, domains), domains, progress)
        if folder is not None:
            if spaces.classifier is not None:
                spaces.classifier.save(DEFENCE, folder)
            for name, poison in spaces.poisons.items():
                results.write_arrays(folder / "poisons" / f"{name}.npz", poison)
            results.write_arrays(folder / results.EXHIBITS, spaces.exhibits)
            results.write_text(folder / results.RESULT, results.to_json(result))
        return result


def load_domains(spec: CertifySpec, data_dir: str | Path | None, progress: Progress) -> Domains:
    folder = data_folder(data_dir)
    reading: dict[str, Any] = {
        name: getattr(spec, name) for name in ("label_column", "columns", "channels", "image_size")
    }
    source = load_source(spec.source, folder, progress, **reading).reduced(spec.train_rows, spec.holdout)
    if spec.target == "none":
        return Domains(source, None)
    target = load_source(spec.target, folder, progress)
    (task,), nb_classes = target.tasks, len(source.classes)
    if is_text(task.x_train):
        raise InputError(f"The target {spec.target} holds texts, but a map needs numbers or images to imitate.")
    encoder, used = Encoder.fit(task.x_train), task.y_test < nb_classes
    train = checked_target(encoder(task.x_train).clip(0, 1), task.y_train, nb_classes)
    flat = Task(*train, encoder(task.x_test[used]), task.y_test[used])
    return Domains(source, replace(target, tasks=(flat,), classes=target.classes[:nb_classes]))


def prepare(spec: CertifySpec, domains: Domains) -> CertifySpec:
    """Fill in the defaults, and make every check that needs no training."""
    source, target = domains
    (task,) = source.tasks
    splits = target is not None and spec.protocol == "sound"
    _, head_rows = split_rows(task.y_train, spec.map_share if splits else None, spec.seed, source.classes)
    if target is not None:
        split_rows(target.tasks[0].y_train, None, spec.seed, target.classes)
    if spec.solver == "exact":
        rows = Encoder.fit(task.x_train)(task.x_train)
        check_exact_size(rows.shape[1], count_nonzero(rows))
        if target is not None:
            width = target.input_shape[0]
            check_exact_size(width, max(count_nonzero(target.tasks[0].x_train), width * len(head_rows)))
    return replace(
        spec,
        device=str(find_device(spec.device)),
        map_steps=None if target is None else spec.map_steps or MapSettings.steps,
        test_rows=spec.test_rows or (2500 if len(source.classes) == 2 else 500),
    )


def measure(spec: CertifySpec, domains: Domains, progress: Progress = silent) -> tuple[results.Result, Spaces]:
    spaces = Spaces(spec, *domains, progress)
    with memory_guard("lower --train-rows or --test-rows"):
        figures = spaces.measure()
    result = {
        "format": results.FORMAT,
        "kind": "certify",
        "spec": asdict(spec),
        "versions": results.versions(),
        "device": spec.device,
        "precision": "float64",
        "data": domains.source.describe(),
        "target_data": domains.target and domains.target.describe(),
    }
    return result | figures, spaces
