"""The published map, with one generator a class. It reads each sample's label, so it can classify nothing."""

import numpy as np
import torch

from art_cl.certificates.linear.matrices import Matrix
from art_cl.defences.domain_adversarial.training import train_generator
from art_cl.defences.map_training import MapSettings
from art_cl.progress import Meter, Tick, silent


class LabelReadingMap:
    def __init__(
        self,
        x: Matrix,
        y: np.ndarray,
        shape: tuple[int, ...],
        target: tuple[np.ndarray, np.ndarray],
        settings: MapSettings,
        seed: int,
        device: torch.device,
        tick: Tick = silent,
    ) -> None:
        target_x, target_y = target
        meter = Meter.within(tick, y.max() + 1)
        self._width, self._generators = target_x.shape[1], []
        for label in range(y.max() + 1):
            rows, real = x[y == label], target_x[target_y == label]
            alone = [np.zeros(part.shape[0], dtype=np.int64) for part in (rows, real)]
            trained = train_generator(
                rows, alone[0], shape, real, alone[1], None, settings, seed + label, device, meter.begin("", 1)
            )
            self._generators.append(trained)

    def __call__(self, x: Matrix, y: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(y), self._width))
        for label, generator in enumerate(self._generators):
            mapped[y == label] = generator.map(x[y == label])
        return mapped
