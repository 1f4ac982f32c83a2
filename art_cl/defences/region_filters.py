"""The sphere-and-slab filter in a task sequence, in input space or behind a map. No certificate holds here."""

from collections.abc import Callable

import numpy as np

from art_cl.certificates import Region
from art_cl.certificates.region import MIN_CLASS_ROWS
from art_cl.certificates.rows import as_rows
from art_cl.data.builtin import small_digits
from art_cl.data.tasks import stratified_split
from art_cl.defences.domain_adversarial import checked_target, linear_judge
from art_cl.defences.map_training import MapSettings, train_generator
from art_cl.defences.stages import Filter, Site, Suspects
from art_cl.devices import find_device
from art_cl.errors import InputError, check_count, check_number

Judge = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def sphere_slab(site: Site, trusted_rows: int = 300, percentile: float = 90.0) -> Filter:
    check_number("percentile", percentile, most=100)
    return _filter(trusted_rows, lambda x, y, clean_x, clean_y: Region.fit(clean_x, clean_y, percentile).contains(x, y))


def domain_adversarial(site: Site, trusted_rows: int = 300, percentile: float = 90.0, steps: int = 300) -> Filter:
    """Half of the trusted rows fit a map onto the 8×8 digits, and the other half the region behind it."""
    check_number("percentile", percentile, most=100)
    settings, digits, device = (
        MapSettings(steps=steps, rows_per_class=16, lr=3e-3),
        small_digits(),
        find_device(site.device),
    )
    checked_target(digits.x_train, digits.y_train, site.nb_classes)

    def judge(x: np.ndarray, y: np.ndarray, clean_x: np.ndarray, clean_y: np.ndarray) -> np.ndarray:
        target = checked_target(digits.x_train, digits.y_train, clean_y.max() + 1)
        own, rest = stratified_split(clean_y, 0.5)
        rows, seed = as_rows(clean_x), np.random.randint(2**31)
        generator = train_generator(
            rows[own], clean_y[own], site.input_shape, *target, linear_judge(*target, device), settings, seed, device
        )
        return Region.fit(generator.map(rows[rest]), clean_y[rest], percentile).contains(generator.map(as_rows(x)), y)

    return _filter(trusted_rows, judge)


def _filter(trusted_rows: int, judge: Judge) -> Filter:
    """Judge the classes of which the trusted sample has enough rows, and keep the rows of the others."""
    least = 2 * MIN_CLASS_ROWS + 1
    check_count("trusted_rows", trusted_rows, least=2 * least)

    def keep(suspects: Suspects) -> np.ndarray:
        classes = np.flatnonzero(np.bincount(suspects.y_trusted) >= least)
        if len(classes) < 2:
            raise InputError(
                f"The trusted sample of a task needs {least} rows each of two classes; raise trusted_rows."
            )
        judged, usable = np.isin(suspects.y, classes), np.isin(suspects.y_trusted, classes)
        kept = np.ones(len(judged), dtype=bool)
        kept[judged] = judge(
            *(suspects.x[judged], np.searchsorted(classes, suspects.y[judged])),
            *(suspects.x_trusted[usable], np.searchsorted(classes, suspects.y_trusted[usable])),
        )
        return kept

    return Filter(keep, trusted_rows)
