"""ART's trainers for `--defence`."""

import numpy as np
from art.attacks.evasion import FastGradientMethod
from art.defences.preprocessor import Mixup
from art.defences.trainer import AdversarialTrainer, AdversarialTrainerMadryPGD, DPInstaHideTrainer

from art_cl.defences.stages import Site, Trainer
from art_cl.errors import check_count, check_name, check_number
from art_cl.estimators import ContinualPyTorchClassifier


def adversarial_trainer(site: Site, eps: float = 0.1, ratio: float = 0.5) -> Trainer:
    """The share `ratio` of each batch is replaced by one-step adversarial rows."""
    check_number("eps", eps, most=1)
    check_number("ratio", ratio, most=1)

    def epoch(classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
        attack = FastGradientMethod(classifier, eps=eps, eps_step=eps, batch_size=batch_size)
        AdversarialTrainer(classifier, attack, ratio).fit(x, y, batch_size, nb_epochs=1)

    return Trainer(epoch)


def madry_pgd(site: Site, eps: float = 0.1, eps_step: float = 0.025, max_iter: int = 7) -> Trainer:
    check_number("eps", eps, most=1)
    check_number("eps_step", eps_step, most=1)
    check_count("max_iter", max_iter)

    def epoch(classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
        trainer = AdversarialTrainerMadryPGD(classifier, 1, batch_size, eps, eps_step, max_iter)
        trainer.attack.set_params(batch_size=batch_size)
        trainer.fit(x, y)

    return Trainer(epoch)


def dp_instahide(site: Site, noise: str = "laplacian", scale: float = 0.03, num_mix: int = 2) -> Trainer:
    check_name("noise", noise, ("gaussian", "laplacian", "exponential"))
    check_number("scale", scale)
    mixup = Mixup(site.nb_classes, num_mix=num_mix)

    def epoch(classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
        DPInstaHideTrainer(classifier, mixup, noise, scale=scale).fit(x, y, batch_size=batch_size, nb_epochs=1)

    return Trainer(epoch)
