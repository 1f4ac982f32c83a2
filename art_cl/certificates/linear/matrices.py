"""Feature matrices, dense or sparse, in float64."""

from typing import Any

import numpy as np
from scipy import sparse

from art_cl.errors import InputError

Matrix = Any  # a 2-D numpy array or a scipy CSR array


def as_matrix(x: Any) -> Matrix:
    if sparse.issparse(x):
        rows = sparse.csr_array(x, dtype=np.float64)
    else:
        rows = np.asarray(x, dtype=np.float64)
        rows = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    if not np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
        raise InputError("The rows hold NaN or infinite values.")
    return rows


def as_labels(y: Any, nb_samples: int, nb_classes: int | None = None) -> np.ndarray:
    """Class indices, from indices or one-hot labels."""
    y = np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != nb_samples or y.dtype.kind not in "fiub":
        raise InputError(f"{nb_samples} rows need as many numeric labels, not {y.dtype} of shape {y.shape}.")
    if y.ndim == 2 and y.shape[1] > 1:
        if not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            raise InputError("Labels with several columns must be one-hot.")
        y = y.argmax(axis=1)
    if not np.isin(y, np.arange(nb_classes or nb_samples + 1)).all():
        raise InputError(f"Labels must be class indices from 0{f' to {nb_classes - 1}' if nb_classes else ' upwards'}.")
    return y.reshape(-1).astype(np.int64)


def dense(rows: Matrix) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows


def stack(first: Matrix, second: Matrix) -> Matrix:
    if sparse.issparse(first):
        return sparse.vstack([first, sparse.csr_array(second)], format="csr")
    return np.vstack([first, dense(second)])


def count_nonzero(rows: Matrix) -> int:
    return int(rows.nnz if sparse.issparse(rows) else np.count_nonzero(rows))


def squared_lengths(rows: Matrix) -> np.ndarray:
    return rows.multiply(rows).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def signed(rows: Matrix, signs: np.ndarray) -> Matrix:
    """z = sign · (x, 1), so that z·θ is a row's margin under θ = (w, b)."""
    if sparse.issparse(rows):
        return sparse.csr_array(
            sparse.hstack([rows, np.ones((rows.shape[0], 1))], format="csr").multiply(signs[:, None])
        )
    z = np.empty((len(rows), rows.shape[1] + 1))
    np.multiply(rows, signs[:, None], out=z[:, :-1])
    z[:, -1] = signs
    return z


def head_signs(nb_classes: int) -> np.ndarray:
    """Each class's sign for each head, shape (heads, classes): one head for two classes, else one against the rest."""
    return np.array([[-1.0, 1.0]]) if nb_classes == 2 else 2 * np.eye(nb_classes) - 1


def hinge(margins: np.ndarray) -> np.ndarray:
    return np.maximum(0.0, 1 - margins)
