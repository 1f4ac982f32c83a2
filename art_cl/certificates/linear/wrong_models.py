"""For many test samples at once, search for the best model that gets each sample wrong.

The search runs in float32, in a compressed basis, and proves nothing: it hands back multipliers, from which
`per_row` computes bounds exactly.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from art_cl.certificates.linear.matrices import Matrix, dense
from art_cl.certificates.linear.problem import Solution
from art_cl.training.perceptrons import linear

STEPS_A_ROUND = 10
MAX_ROUNDS = 15
_SOFTNESS = 1.0
_RELAXATION = 1.7
_NEGLIGIBLE_MARGIN = 3e-3
_MAX_BASIS = 4096


@dataclass
class _State:
    """One line a test sample. `push` is the multiplier of the constraint: inside the ball, and wrong on `row`."""

    row: Tensor
    theta: Tensor
    pull: Tensor
    push: Tensor


class WrongModelSearch:
    """ADMM on: minimise the mean hinge loss over ‖θ‖² ≤ cap with v·θ ≤ 0, for a batch of unit samples v."""

    def __init__(self, z: Matrix, cap: float, start: Solution, device: torch.device) -> None:
        self._device, self._radius, self._nb_samples = device, cap**0.5, z.shape[0]
        self._basis: Tensor | None = None
        if sparse.issparse(z) or min(z.shape) > _MAX_BASIS:
            self._z, self._z_transposed = self._tensor(z), self._tensor(z.T)
            self._curvature = self._diagonal_majorant(self._tensor((z * z).mean(axis=0)))
        else:
            self._basis, spread = self._principal_axes(z, cap)
            self._z = torch.nn.functional.pad(self._tensor(z) @ self._basis, (0, 1))
            self._z_transposed, self._curvature = self._z.T.contiguous(), torch.nn.functional.pad(spread, (0, 1))
        self._theta, self._pull = self._compress(start.theta[None], keep_length=False), self._tensor(start.pull[None])
        self._push = self._slope(self._pull)

    def run(self, rows: Matrix, thresholds: np.ndarray, ceilings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Search until each sample's least loss is placed among the first `ceilings` of the rising `thresholds`.

        Returns each sample's best multipliers, and how many thresholds they appear to clear.
        """
        count, limits = rows.shape[0], self._tensor(thresholds)
        state = _State(self._compress(rows), *(part.repeat(count, 1) for part in (self._theta, self._pull, self._push)))
        live, at_most = torch.arange(count, device=self._device), torch.as_tensor(ceilings, device=self._device)
        best_pull, best_floor = state.pull.clone(), torch.full((count,), -torch.inf, device=self._device)
        at_most = at_most.minimum(torch.searchsorted(limits, self._loss(self._project(state.theta, state.row))))
        for _ in range(MAX_ROUNDS):
            # The one wait for the device in a round: dropping settled samples saves far more than it costs.
            unsettled = (torch.searchsorted(limits, best_floor) < at_most)[live].nonzero()[:, 0]
            if not len(unsettled):
                break
            live, state = live[unsettled], _State(*(part[unsettled] for part in vars(state).values()))
            floor, pull, model = self.advance(state)
            best_pull[live] = torch.where((floor > best_floor[live])[:, None], pull, best_pull[live])
            best_floor[live] = best_floor[live].maximum(floor)
            at_most[live] = at_most[live].minimum(torch.searchsorted(limits, self._loss(model)))
        return best_pull.cpu().numpy(), torch.searchsorted(limits, best_floor).cpu().numpy()

    def advance(self, state: _State) -> tuple[Tensor, Tensor, Tensor]:
        """One round of steps. Returns the dual values, their multipliers, and feasible models."""
        weight = (state.push.norm(dim=1, keepdim=True) / self._radius).clamp_min(1e-3 / self._radius**2)
        step = 1 / (self._curvature / _SOFTNESS + weight)
        old_slope = self._slope(state.pull)
        for _ in range(STEPS_A_ROUND):
            pull = self._margins(state.theta).sub_(1).mul_(-1 / _SOFTNESS).add_(state.pull).clamp_(0, 1)
            aim = state.theta + state.push / weight
            model = self._project(aim, state.row)
            push, slope = weight * (aim - model), self._slope(pull)
            state.theta.addcmul_(step, 2 * (slope - push) - (old_slope - state.push), value=_RELAXATION)
            for old, new in ((state.pull, pull), (state.push, push), (old_slope, slope)):
                old.lerp_(new, _RELAXATION)
        return pull.mean(1) - self._radius * _wrong_side(slope, state.row).norm(dim=1), pull, model

    def _project(self, theta: Tensor, row: Tensor) -> Tensor:
        theta = _wrong_side(theta, row)
        return theta * (self._radius / theta.norm(dim=1, keepdim=True)).clamp_max(1)

    def _margins(self, theta: Tensor) -> Tensor:
        return _times(theta, self._z)

    def _slope(self, pull: Tensor) -> Tensor:
        return _times(pull, self._z_transposed) / self._nb_samples

    def _loss(self, theta: Tensor) -> Tensor:
        return self._margins(theta).neg_().add_(1).clamp_min_(0).mean(1)

    def _compress(self, rows: Matrix, keep_length: bool = True) -> Tensor:
        """Coordinates in the basis. No training sample feels what lies outside it, so one coordinate holds all that."""
        full = self._tensor(dense(rows))
        if self._basis is None:
            return full
        inside = full @ self._basis
        return torch.cat([inside, keep_length * (full - inside @ self._basis.T).norm(dim=1, keepdim=True)], dim=1)

    def _principal_axes(self, z: np.ndarray, cap: float) -> tuple[Tensor, Tensor]:
        """The directions in which a model can move the margins noticeably, and the samples' mean square along each."""
        tall = z.shape[0] >= z.shape[1]
        spread, axes = np.linalg.eigh((z.T @ z if tall else z @ z.T) / len(z))
        kept = spread >= min(_NEGLIGIBLE_MARGIN**2 / cap, spread[-1])
        spread, axes = spread[kept], axes[:, kept]
        return self._tensor(axes if tall else z.T @ axes / np.sqrt(spread * len(z))), self._tensor(spread)

    def _diagonal_majorant(self, squares: Tensor) -> Tensor:
        """A multiple of the diagonal of zᵀz/n that dominates the whole of it, by power iteration."""
        scale, vector = squares.clamp_min(1e-20).rsqrt(), torch.ones_like(squares)[None]
        for _ in range(30):
            vector = scale * self._slope(self._margins(scale * vector / vector.norm()))
        return 1.1 * vector.norm() * squares

    def _tensor(self, array: Matrix) -> Tensor:
        if not sparse.issparse(array):
            return torch.tensor(array, dtype=torch.float32, device=self._device)
        rows = sparse.csr_array(array, dtype=np.float32, copy=True)
        rows.sum_duplicates()
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors beta
            return torch.sparse_csr_tensor(rows.indptr, rows.indices, rows.data, rows.shape, device=self._device)


def _times(lines: Tensor, matrix: Tensor) -> Tensor:
    """lines @ matrix.T; torch multiplies by a sparse matrix only from the left."""
    return (matrix @ lines.T.contiguous()).T if matrix.is_sparse_csr else linear(lines[None], matrix[None])[0]


def _wrong_side(theta: Tensor, row: Tensor) -> Tensor:
    return theta - (theta * row).sum(1, keepdim=True).clamp_min(0) * row
