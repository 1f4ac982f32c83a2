"""Two classes and their regions, projected on a plane."""

import numpy as np

from art_cl.certificates.linear.matrices import Matrix, dense
from art_cl.certificates.linear.region import Region

_ROWS_A_CLASS = 200


def region_picture(region: Region, x: Matrix, y: np.ndarray) -> dict[str, np.ndarray]:
    """Points of the first two classes, and their circles and slabs, in a plane that holds both slabs' axes.

    Where the axes are parallel, as with two classes, the plane's second direction is that of most spread.
    """
    rng = np.random.default_rng(0)
    shown = np.concatenate([rng.permutation(np.flatnonzero(y == label))[:_ROWS_A_CLASS] for label in (0, 1)])
    origin = region.centres[:2].mean(axis=0)
    points, plane = dense(x[shown]) - origin, np.zeros((2, len(origin)))
    plane[0] = region.axes[0]
    across = region.axes[1] - (region.axes[1] @ plane[0]) * plane[0]
    if np.linalg.norm(across) < 1e-6 and len(points):
        rest = points - np.outer(points @ plane[0], plane[0])
        across = np.linalg.eigh(rest @ rest.T)[1][:, -1] @ rest
    plane[1] = across / max(float(np.linalg.norm(across)), 1e-9)
    return {
        "points": points @ plane.T,
        "labels": y[shown],
        "accepted": region.contains(x[shown], y[shown]),
        "centres": (region.centres[:2] - origin) @ plane.T,
        "axes": region.axes[:2] @ plane.T,
        "radii": region.radii[:2],
        "slabs": region.slabs[:2],
    }
