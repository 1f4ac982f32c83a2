"""The network that maps source samples into the target domain. It never sees a label."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from art_cl.certificates.linear.matrices import Matrix, dense, squared_lengths

WIDTH = 64
_SAMPLES_AT_ONCE = 1024


class Generator(nn.Module):
    """A fixed normalisation of some `columns`, then a three-layer MLP with sigmoid outputs.

    The second layer is a softmax over `neck` units, one a class. Behind so narrow a neck the samples vary in few
    directions, which leaves poison few ways to move one test sample without paying on the clean ones.

    `kind` chooses the normalisation: TF-IDF for `counts`, each sample's own mean and spread for `images`, and each
    column's for a `table`.
    """

    columns: Tensor
    centre: Tensor
    weight: Tensor

    def __init__(self, kind: str, nb_inputs: int, neck: int, nb_outputs: int) -> None:
        super().__init__()
        self.settings = {"kind": kind, "nb_inputs": nb_inputs, "neck": neck, "nb_outputs": nb_outputs}
        self.register_buffer("columns", torch.arange(nb_inputs))
        self.register_buffer("centre", torch.zeros(nb_inputs))
        self.register_buffer("weight", torch.ones(nb_inputs))
        self.hidden = nn.Linear(nb_inputs, WIDTH)
        self.neck = nn.Linear(WIDTH, neck)
        self.output = nn.Linear(neck, nb_outputs)

    @classmethod
    def for_rows(
        cls, x: Matrix, y: np.ndarray, shape: tuple[int, ...], neck: int, nb_outputs: int, most_words: int
    ) -> Self:
        """An untrained generator whose normalisation is fitted on these samples."""
        if not sparse.issparse(x):
            generator = cls("table" if len(shape) == 1 else "images", x.shape[1], neck, nb_outputs)
            if len(shape) == 1:
                spread = x.std(axis=0)
                generator.centre.copy_(torch.from_numpy(x.mean(axis=0)))
                generator.weight.copy_(torch.from_numpy(1 / np.maximum(spread, 0.1 * spread.mean() + 1e-12)))
            return generator
        rows_with = np.array([(x[y == label] != 0).sum(axis=0) for label in range(y.max() + 1)])
        common = np.sort(np.argsort(-rows_with.sum(axis=0), kind="stable")[:most_words])
        rows_with = rows_with[:, common]
        rarity = 1 + np.log((1 + len(y)) / (1 + rows_with.sum(axis=0)))
        # Naive Bayes's log-count ratio (Wang and Manning, 2012) lets words that tell the classes apart learn first.
        leaning = np.ptp(np.log((rows_with + 5) / (rows_with + 5).sum(axis=1, keepdims=True)), axis=0)
        generator = cls("counts", len(common), neck, nb_outputs)
        generator.columns.copy_(torch.from_numpy(common))
        generator.weight.copy_(torch.from_numpy(rarity * np.sqrt(leaning + 0.05)))
        return generator

    def forward(self, x: Tensor) -> Tensor:
        return self.paint(self.read(self._normalise(x[:, self.columns])))

    def read(self, normalised: Tensor) -> Tensor:
        return self._squeeze(self.hidden(normalised))

    def paint(self, neck: Tensor) -> Tensor:
        return self.output(neck.softmax(-1)).sigmoid()

    @torch.no_grad()
    def map(self, x: Matrix) -> np.ndarray:
        """`forward` for an array, dense or sparse."""
        if self.settings["kind"] != "counts":
            return torch.cat([self.paint(self.read(block)) for block in self.normalised_blocks(x)]).cpu().numpy()
        hidden = self._normalised_counts(x) @ self.hidden.weight.cpu().numpy().T
        return self.paint(self._squeeze(torch.tensor(hidden).to(self.weight) + self.hidden.bias)).cpu().numpy()

    def normalised_blocks(self, x: Matrix) -> Iterator[Tensor]:
        """The MLP's inputs, a block of samples at a time, so that sparse rows are never all dense at once."""
        are_counts = self.settings["kind"] == "counts"
        rows = self._normalised_counts(x).astype(np.float32) if are_counts else x
        for start in range(0, max(1, x.shape[0]), _SAMPLES_AT_ONCE):
            block = torch.tensor(dense(rows[start : start + _SAMPLES_AT_ONCE])).to(self.weight)
            yield block if are_counts else self._normalise(block)

    def _squeeze(self, hidden: Tensor) -> Tensor:
        return self.neck(nn.functional.leaky_relu(hidden, 0.2))

    def _normalised_counts(self, x: Matrix) -> sparse.csr_array:
        """`_normalise`, on the words that occur."""
        rows = sparse.csr_array(x)[:, self.columns.cpu().numpy()]
        rows.data = _weighted(rows.data, self.weight.cpu().numpy()[rows.indices])
        return sparse.diags_array(1 / np.maximum(np.sqrt(squared_lengths(rows)), 1e-12)) @ rows

    def _normalise(self, chosen: Tensor) -> Tensor:
        if self.settings["kind"] == "counts":
            return nn.functional.normalize(_weighted(chosen, self.weight))
        if self.settings["kind"] == "images":
            return nn.functional.layer_norm(chosen, chosen.shape[1:])
        return (chosen - self.centre) * self.weight


def _weighted(counts: Any, weights: Any) -> Any:
    """About the root of each count, times its word's weight. For arrays and tensors alike."""
    return counts * (1 + abs(counts)) ** -0.5 * weights
