"""Reject on negative impact (Nelson et al., 2008), in closed form.

ART's `RONIDefense` refits the classifier for every row, on a set that grows with each, which takes days on a task of
60,000 rows. For a ridge classifier the effect of one more row is a rank-one update, so all rows are tried at once.
"""

import numpy as np

from art_cl.data.tasks import stratified_split
from art_cl.defences.stages import Filter, Site, Suspects
from art_cl.errors import check_count, check_number

_ROWS_AT_ONCE = 4096


def harm_of_each(
    x: np.ndarray, y: np.ndarray, base: tuple[np.ndarray, np.ndarray], quiz: tuple[np.ndarray, np.ndarray], ridge: float
) -> np.ndarray:
    """The rise in the quiz rows' mean squared error when each row, alone, joins `base`. Labels are one-hot."""
    (base_x, base_y), (quiz_x, quiz_y) = base, quiz
    inverse = np.linalg.inv(base_x @ base_x.T + ridge * np.eye(len(base_x)))
    coefficients, quiz_kernel = inverse @ base_y, quiz_x @ base_x.T
    quiz_error, harms = quiz_y - quiz_kernel @ coefficients, []
    for start in range(0, len(x), _ROWS_AT_ONCE):
        rows, labels = x[start : start + _ROWS_AT_ONCE], y[start : start + _ROWS_AT_ONCE]
        kernel = rows @ base_x.T
        explained = kernel @ inverse
        novelty = (rows**2).sum(1) + ridge - (explained * kernel).sum(1)
        step = (labels - kernel @ coefficients) / novelty[:, None]
        reach = rows @ quiz_x.T - explained @ quiz_kernel.T
        harms.append((reach**2).sum(1) * (step**2).sum(1) - 2 * (reach @ quiz_error * step).sum(1))
    return np.concatenate(harms) / len(quiz_x)


def roni(site: Site, trusted_rows: int = 300, calibrated: bool = True, eps: float = 0.01) -> Filter:
    """As in ART, a row goes if its harm is 3 deviations above trusted rows' median; uncalibrated, above `eps`."""
    check_count("trusted_rows", trusted_rows, least=9, most=10_000)
    check_number("eps", eps, zero=True)

    def prepared(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.column_stack([x.reshape(len(x), -1), np.ones(len(x))]), np.eye(site.nb_classes)[y]

    def keep(suspects: Suspects) -> np.ndarray:
        first, rest = stratified_split(suspects.y_trusted, 1 / 3)
        thirds = (first, *(rest[half] for half in stratified_split(suspects.y_trusted[rest], 1 / 2)))
        base, quiz, calibration = (prepared(suspects.x_trusted[rows], suspects.y_trusted[rows]) for rows in thirds)
        ridge = np.sum(base[0] ** 2) / 10  # heavy, or the harm of a row is mostly noise
        usual = harm_of_each(*calibration, base, quiz, ridge)
        limit = np.median(usual) + 3 * usual.std() if calibrated else eps
        return harm_of_each(*prepared(suspects.x, suspects.y), base, quiz, ridge) <= limit

    return Filter(keep, trusted_rows)
