"""The sphere-and-slab filter in a task sequence, in input space or behind a map. No certificate holds here."""

import joblib
import numpy as np

from art_cl.certificates import Region
from art_cl.certificates.linear.matrices import as_matrix
from art_cl.certificates.linear.region import MIN_CLASS_ROWS
from art_cl.data.sampling import stratified_split
from art_cl.data.sources import small_digits
from art_cl.defences.domain_adversarial.defence import checked_target, linear_judge
from art_cl.defences.domain_adversarial.generator import Generator
from art_cl.defences.domain_adversarial.training import train_generator
from art_cl.defences.kinds import Filter, InputSpec, Suspects
from art_cl.defences.map_training import MapSettings
from art_cl.devices import find_device
from art_cl.errors import InputError, check_count, check_number

_LEAST_TRUSTED = 2 * MIN_CLASS_ROWS + 1
_last_map: dict[str, Generator] = {}  # a lookahead attacker screens many batches with the same trusted samples


class SphereSlab(Filter):
    """Drops the samples outside a sphere and slab around their class's trusted samples."""

    def __init__(self, trusted_rows: int = 300, percentile: float = 90.0) -> None:
        check_count("trusted_rows", trusted_rows, least=2 * _LEAST_TRUSTED)
        check_number("percentile", percentile, most=100)
        self.trusted_rows = trusted_rows
        self.percentile = percentile

    def keep(self, suspects: Suspects) -> np.ndarray:
        """Judges the classes that have enough trusted samples, and keeps the samples of the others."""
        classes = np.flatnonzero(np.bincount(suspects.y_trusted) >= _LEAST_TRUSTED)
        if len(classes) < 2:
            raise InputError(
                f"A task's trusted samples must hold {_LEAST_TRUSTED} each of two classes; raise trusted_rows."
            )
        judged, usable = np.isin(suspects.y, classes), np.isin(suspects.y_trusted, classes)
        y, y_trusted = classes.searchsorted(suspects.y[judged]), classes.searchsorted(suspects.y_trusted[usable])
        kept = np.ones(len(judged), dtype=bool)
        kept[judged] = self.inside(suspects.x[judged], y, suspects.x_trusted[usable], y_trusted)
        return kept

    def inside(self, x: np.ndarray, y: np.ndarray, x_trusted: np.ndarray, y_trusted: np.ndarray) -> np.ndarray:
        return Region.fit(x_trusted, y_trusted, self.percentile).contains(x, y)


class MappedSphereSlab(SphereSlab):
    """The same behind a map onto the 8×8 digits. Half of the trusted samples fit the map, and half the region."""

    def __init__(
        self, input_spec: InputSpec, trusted_rows: int = 300, percentile: float = 90.0, steps: int = 300
    ) -> None:
        super().__init__(trusted_rows, percentile)
        self._settings = MapSettings(steps=steps, rows_per_class=16, lr=3e-3)
        self._digits = small_digits().train.xy
        self._device = find_device(input_spec.device)
        if input_spec.scenario == "domain":  # otherwise a task has only some of the classes
            checked_target(*self._digits, input_spec.nb_classes)

    def inside(self, x: np.ndarray, y: np.ndarray, x_trusted: np.ndarray, y_trusted: np.ndarray) -> np.ndarray:
        target, device = checked_target(*self._digits, y_trusted.max() + 1), self._device
        own, rest = stratified_split(x_trusted, y_trusted, 0.5)
        rows, seed = as_matrix(x_trusted), np.random.randint(2**31)
        arguments = rows[own], y_trusted[own], x.shape[1:], *target
        if (key := joblib.hash([arguments, self._settings, seed, str(device)])) not in _last_map:
            _last_map.clear()
            _last_map[key] = train_generator(*arguments, linear_judge(*target, device), self._settings, seed, device)
        generator = _last_map[key]
        return super().inside(generator.map(as_matrix(x)), y, generator.map(rows[rest]), y_trusted[rest])
