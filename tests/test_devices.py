"""No loop waits for the device; and where there is a GPU, it agrees with the CPU."""

import numpy as np
import pytest
import torch
from art.defences import preprocessor as pre
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from art_cl import devices
from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.certificates import FilteredLinearModel, Region, certify
from art_cl.certificates.linear import wrong_models
from art_cl.certificates.linear.matrices import signed
from art_cl.defences.domain_adversarial.training import train_generator
from art_cl.defences.map_training import MapSettings
from art_cl.errors import RunError
from art_cl.estimators.preprocessing import preprocess
from art_cl.runs.attack.run import run_attack
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.certify.linear.spec import CertifySpec
from art_cl.runs.certify.run import run_certify
from art_cl.runs.models import config
from helpers import LEARNERS, MODELS, blobs, flat_weights, learner_called, make_classifier, rows


class Waits(TorchDispatchMode):
    """Counts the operations that would make the host wait for a GPU, or upload from it."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += any(
            name in str(operation)
            for name in ("_local_scalar_dense", "nonzero", "masked_select", "unique", "lift_fresh")
        )
        return operation(*args, **kwargs or {})


class Reads(TorchFunctionMode):
    """Counts the reads that are no operation on a CPU, and so pass `Waits` by."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("cpu", "numpy", "tolist", "__array__")
        return function(*args, **kwargs or {})


def waits(work, *args):
    with Waits() as operations, Reads() as reads:
        work(*args)
    return operations.count + reads.count


@pytest.mark.parametrize(
    "read", [float, bool, torch.Tensor.item, torch.Tensor.cpu, torch.Tensor.numpy, torch.Tensor.tolist]
)
def test_the_counter_sees_a_wait(read):
    assert waits(lambda: read(torch.ones(2).sum())) == 1
    assert waits(lambda: torch.ones(2).sum()) == 0


@pytest.mark.parametrize("name", LEARNERS)
def test_training_steps_never_wait(name):
    classifier = make_classifier(learner_called(name))
    classifier.fit_task(*rows(), nb_epochs=1)
    assert classifier.learner.can_be_captured
    assert waits(classifier.fit, *rows(), 20, 1) == waits(classifier.fit, *rows(), 4, 1)


@pytest.mark.parametrize("at_once", [1, 2])
def test_crafting_steps_never_wait(at_once):
    settings = {"percent_poison": 1, "batch_size": 20, "batches_at_once": at_once}
    few, many = (
        TaskTargetedPoisoningAttack(make_classifier(), *rows(), max_iter=steps, **settings) for steps in (1, 5)
    )
    few.poison(*rows())  # the engine checks itself once
    assert waits(few.poison, *rows()) == waits(many.poison, *rows())


@pytest.mark.parametrize(
    "step",
    [
        pre.FeatureSqueezing((0, 1), 3),
        pre.FeatureSqueezing((-1, 3), 5),
        pre.LabelSmoothing(0.8),
        *(pre.SpatialSmoothing(size, first, (0.2, 0.9)) for size in (2, 3, 5) for first in (False, True)),
    ],
)
def test_a_preprocessor_on_the_device_is_arts_own(step):
    x, y = np.random.rand(20, 3, 6, 5).astype(np.float32), np.eye(4, dtype=np.float32)[np.arange(20) % 4]
    given = [step], torch.tensor(x), torch.tensor(y)
    assert waits(preprocess, *given) == 0
    for found, expected in zip(preprocess(*given), step(x, y), strict=True):
        np.testing.assert_array_equal(found, expected.astype(np.float32))


@pytest.mark.parametrize(
    "step",
    [
        pre.Cutout(3, channels_first=True),
        pre.Cutout(4, channels_first=False),
        pre.GaussianAugmentation(0.3, ratio=0.5, clip_values=(0, 1)),
        pre.GaussianAugmentation(0.3, augmentation=False),
    ],
)
def test_a_random_preprocessor_on_the_device_draws_as_art_does(step):
    x, y = np.full((4000, 5, 5, 5), 0.8, np.float32), np.eye(4, dtype=np.float32)[np.arange(4000) % 4]
    given = [step], torch.tensor(x), torch.tensor(y)
    assert waits(preprocess, *given) == 0
    for found, expected in zip(preprocess(*given), step(x, y), strict=True):
        assert found.shape == expected.shape
        for moment in (np.mean, np.std):
            np.testing.assert_allclose(moment(found.numpy(), 0), moment(expected, 0), atol=0.04)


def test_map_steps_never_wait():
    x, y = blobs(40)
    few, many = (
        (x, y, (3,), x.clip(0, 1), y, lambda fake: fake[:, :2], MapSettings(steps), 0, torch.device("cpu"))
        for steps in (1, 5)
    )
    assert waits(train_generator, *few) == waits(train_generator, *many)


def test_search_steps_never_wait():
    x, y = blobs(40, spread=2)
    model, z = FilteredLinearModel.fit(x, y, Region.fit(x, y), 1, 0), signed(x, 2.0 * y - 1)
    search = wrong_models.WrongModelSearch(z, 1, model.solutions()[0], torch.device("cpu"))
    state = wrong_models._State(search._compress(z[:1]), search._theta, search._pull, search._push)
    assert waits(search.advance, state) == 0


@pytest.mark.parametrize(
    ("hardware", "changes", "expected"),
    [
        (True, {}, "bfloat16"),
        (False, {}, "float32"),
        (True, {"width": 64}, "float32"),
        (True, {"model": "resnet18"}, "float32"),
        (True, {"precision": "float32"}, "float32"),
        (False, {"precision": "bfloat16"}, "bfloat16"),
    ],
)
def test_bfloat16_is_chosen_only_where_it_pays(monkeypatch, hardware, changes, expected, digits):
    monkeypatch.setattr(config, "has_fast_bfloat16", lambda _: hardware)
    spec = AttackSpec(dataset="rotated", device="cpu", **changes)
    assert config.ModelConfig.of(spec, spec.preset, digits).precision == expected


def test_running_out_of_memory_gets_a_sentence(cli, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("art_cl.training.state.train_epoch", exhaust)
    status, _, err = cli("attack")
    assert (status, "does not fit in the GPU's memory; use smaller images" in err) == (1, True)
    with pytest.raises(RunError, match="does not fit"), devices.memory_guard("ask for less"):
        torch.empty(2**50)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["si", "ewc", "online-ewc", "l2", "mas", "lwf"])  # replay draws on the device
def test_gpu_training_agrees(name):
    both = [make_classifier(learner_called(name), device=d) for d in ("cpu", "cuda")]
    for classifier in both:
        for seed in range(2):
            classifier.fit_task(*rows(seed=seed), batch_size=16, nb_epochs=2)
    torch.testing.assert_close(*map(flat_weights, both), rtol=1e-2, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("model", MODELS)
def test_gpu_crafting_agrees(model):
    attacks = [
        TaskTargetedPoisoningAttack(
            make_classifier(model=model, device=d), *rows(), 1, max_iter=3, batch_size=10, seed=0
        )
        for d in ("cpu", "cuda")
    ]
    on_cpu, on_gpu = (attack.poison(*rows(seed=1))[0] for attack in attacks)
    assert np.isclose(on_cpu, on_gpu, atol=1e-5).mean() > 0.97


@pytest.mark.gpu
def test_gpu_certifies_the_same_samples():
    x, y = blobs(300, spread=1.5)
    model = FilteredLinearModel.fit(x[:200], y[:200], Region.fit(x[:200], y[:200]), 1, 0.01)
    on_cpu, on_gpu = (
        certify(model, x[200:], y[200:], device=torch.device(d)).budgets[0].certified for d in ("cpu", "cuda")
    )
    assert np.sum(on_cpu != on_gpu) <= 1


@pytest.mark.gpu
def test_gpu_runs_repeat_exactly():
    spec = AttackSpec(
        device="cuda", learner="ewc+replay", model="cnn", epochs=2, defence=("mixup", "domain-adversarial")
    )
    assert run_attack(spec) == run_attack(spec)
    assert run_certify(CertifySpec(device="cuda"))["spaces"]["mapped"]["budgets"][-1]["certified_accuracy"] > 0.85
