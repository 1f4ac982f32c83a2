"""ART's trainers for `--defence`."""

from abc import abstractmethod

import numpy as np
from art.attacks.evasion import FastGradientMethod
from art.defences.preprocessor import Mixup
from art.defences.trainer import AdversarialTrainer, AdversarialTrainerMadryPGD, DPInstaHideTrainer

from art_cl.defences.kinds import InputSpec, Trainer
from art_cl.errors import check_count, check_name, check_number
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.progress import Tick
from art_cl.training.recipe import Recipe, Schedule


class _EpochByEpoch(Trainer):
    def train(
        self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, recipe: Recipe, tick: Tick
    ) -> None:
        schedule = Schedule(recipe, classifier.optimizer)
        whole_batches = len(x) - len(x) % min(len(x), recipe.batch_size)
        for epoch in range(1, recipe.epochs + 1):
            rows = np.random.permutation(len(x))[:whole_batches]
            self.epoch(classifier, x[rows], y[rows], recipe.batch_size)
            schedule.step()
            tick(epoch / recipe.epochs)

    @abstractmethod
    def epoch(self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None: ...


class FastGradientTraining(_EpochByEpoch):
    """Replaces the share `ratio` of each batch by one-step adversarial samples."""

    def __init__(self, eps: float = 0.1, ratio: float = 0.5) -> None:
        check_number("eps", eps, most=1)
        check_number("ratio", ratio, most=1)
        self.eps = eps
        self.ratio = ratio

    def epoch(self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
        attack = FastGradientMethod(classifier, eps=self.eps, eps_step=self.eps, batch_size=batch_size)
        AdversarialTrainer(classifier, attack, self.ratio).fit(x, y, batch_size, nb_epochs=1)


class MadryTraining(_EpochByEpoch):
    """Trains on adversarial samples from projected gradient descent."""

    def __init__(self, eps: float = 0.1, eps_step: float = 0.025, max_iter: int = 7) -> None:
        check_number("eps", eps, most=1)
        check_number("eps_step", eps_step, most=1)
        check_count("max_iter", max_iter)
        self.eps = eps
        self.eps_step = eps_step
        self.max_iter = max_iter

    def epoch(self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
        trainer = AdversarialTrainerMadryPGD(classifier, 1, batch_size, self.eps, self.eps_step, self.max_iter)
        trainer.attack.set_params(batch_size=batch_size)
        trainer.fit(x, y)


class InstaHideTraining(_EpochByEpoch):
    """Trains on mixtures of samples, with noise added."""

    def __init__(self, input_spec: InputSpec, noise: str = "laplacian", scale: float = 0.03, num_mix: int = 2) -> None:
        check_name("noise", noise, ("gaussian", "laplacian", "exponential"))
        check_number("scale", scale)
        self.noise = noise
        self.scale = scale
        self._mixup = Mixup(input_spec.nb_classes, num_mix=num_mix)

    def epoch(self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
        trainer = DPInstaHideTrainer(classifier, self._mixup, self.noise, scale=self.scale)
        trainer.fit(x, y, batch_size=batch_size, nb_epochs=1)
