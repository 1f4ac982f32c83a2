"""Reject on negative impact (Nelson et al., 2008), in closed form.

ART's `RONIDefense` refits the classifier for every sample, on a set that grows with each, which takes days on a task of
60,000 samples. For a ridge classifier the effect of one more sample is a rank-one update, so all samples are tried at
once.
"""

import numpy as np

from art_cl.data.sampling import stratified_split
from art_cl.defences.kinds import Filter, InputSpec, Suspects
from art_cl.errors import check_count, check_number

_SAMPLES_AT_ONCE = 4096


def harm_of_each(
    x: np.ndarray, y: np.ndarray, base: tuple[np.ndarray, np.ndarray], quiz: tuple[np.ndarray, np.ndarray], ridge: float
) -> np.ndarray:
    """The rise in the quiz samples' mean squared error when each sample, alone, joins `base`. Labels are one-hot."""
    (base_x, base_y), (quiz_x, quiz_y) = base, quiz
    inverse = np.linalg.inv(base_x @ base_x.T + ridge * np.eye(len(base_x)))
    coefficients, quiz_kernel = inverse @ base_y, quiz_x @ base_x.T
    quiz_error, harms = quiz_y - quiz_kernel @ coefficients, []
    for start in range(0, len(x), _SAMPLES_AT_ONCE):
        rows, labels = x[start : start + _SAMPLES_AT_ONCE], y[start : start + _SAMPLES_AT_ONCE]
        kernel = rows @ base_x.T
        explained = kernel @ inverse
        novelty = (rows**2).sum(1) + ridge - (explained * kernel).sum(1)
        step = (labels - kernel @ coefficients) / novelty[:, None]
        reach = rows @ quiz_x.T - explained @ quiz_kernel.T
        harms.append((reach**2).sum(1) * (step**2).sum(1) - 2 * (reach @ quiz_error * step).sum(1))
    return np.concatenate(harms) / len(quiz_x)


class RejectOnNegativeImpact(Filter):
    """As in ART, a sample goes if its harm is 3 deviations above trusted samples' median; uncalibrated, above `eps`."""

    def __init__(
        self, input_spec: InputSpec, trusted_rows: int = 300, calibrated: bool = True, eps: float = 0.01
    ) -> None:
        check_count("trusted_rows", trusted_rows, least=9, most=10_000)
        check_number("eps", eps, zero=True)
        self.trusted_rows = trusted_rows
        self.calibrated = calibrated
        self.eps = eps
        self._nb_classes = input_spec.nb_classes

    def keep(self, suspects: Suspects) -> np.ndarray:
        x, y = suspects.x_trusted, suspects.y_trusted
        first, rest = stratified_split(x, y, 1 / 3)
        second, third = stratified_split(x[rest], y[rest], 1 / 2)
        base, quiz, calibration = (self._prepared(x[rows], y[rows]) for rows in (first, rest[second], rest[third]))
        ridge = np.sum(base[0] ** 2) / 10  # heavy, or the harm of a sample is mostly noise
        usual = harm_of_each(*calibration, base, quiz, ridge)
        limit = np.median(usual) + 3 * usual.std() if self.calibrated else self.eps
        return harm_of_each(*self._prepared(suspects.x, suspects.y), base, quiz, ridge) <= limit

    def _prepared(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.column_stack([x.reshape(len(x), -1), np.ones(len(x))]), np.eye(self._nb_classes)[y]
