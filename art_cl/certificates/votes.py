"""The radius of a vote: how many training samples may be poisoned without changing its answer.

One poisoned sample takes at most one vote from the answer and gives it to a rival. That holds among the nearest
neighbours for a sample that is added, removed or replaced (Jia et al., 2022), and among partitions for one that is
added or removed (Levine and Feizi, 2021).
"""

import numpy as np

UNSURE = -1
"""The radius of an answer that a tie, or a rounding error, could change without any poison."""


def radii(answers: np.ndarray, fewest: np.ndarray, most: np.ndarray) -> np.ndarray:
    """From the fewest and the most votes that each class may have, both of shape (n, classes).

    Ties count against the answer, and a label that nobody has yet is a rival without votes.
    """
    is_answer = np.arange(most.shape[1]) == answers[:, None]
    lead = fewest[is_answer] - np.where(is_answer, 0, most).max(axis=1)
    return np.maximum(UNSURE, (lead - 1) // 2).astype(np.int64)


def radii_by_rank(answers: np.ndarray, ranked: np.ndarray, k: int, slack: float) -> np.ndarray:
    """For the k-th neighbour, from each class's 2k highest similarities, shape (n, classes, 2k), highest first.

    Removing i of the answer's samples brings its (k + i)-th to the k-th rank, and adding j to a rival its (k − j)-th.
    The radius is one less than the least i + j at which the rival may draw level. With k, any label can.
    """
    samples = np.arange(len(answers))
    own, rivals = ranked[samples, answers, k - 1 :] - 2 * slack, ranked[..., :k].copy()
    rivals[samples, answers] = -np.inf
    level = np.array([np.searchsorted(-best, -one, "right") for best, one in zip(rivals.max(1), own, strict=True)])
    return (np.arange(k + 1) + k - level).min(axis=1).clip(max=k) - 1


def median_radius(radius: np.ndarray) -> int | None:
    """The most poison under which half of the samples are certified, with `UNSURE` for each wrong answer."""
    median = int(np.sort(radius)[len(radius) // 2])
    return None if median == UNSURE else median
