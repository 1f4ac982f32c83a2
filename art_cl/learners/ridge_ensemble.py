"""Deep partition aggregation (Levine and Feizi, 2021) with ridge heads, which are all solved at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from art_cl.data.lazy import at_once
from art_cl.data.sampling import parts_of
from art_cl.errors import check_count, check_number
from art_cl.learners.closed_form import Statistics, Vote, is_traced
from art_cl.learners.ridge import MOST_FEATURES, lifted
from art_cl.models.inference import fast_inference
from art_cl.training.network import SILENCED, Network

MOST_MEMBERS = 20_000
_SHARPNESS = 10.0  # of a member's scores, as logits for the slope of its vote
_VALUES_AT_ONCE = 2**23


class RidgeEnsemble(Vote):
    """A hash gives each sample to one ridge head, and each head votes among the classes that it has seen.

    It ends where fitting all tasks at once would. In place of its samples, a member keeps a triangular root of their
    Gram matrix, which has no more rows than it has samples or features.

    :param ensemble_size: how many heads.
    :param features: how many random ReLU features. All heads share them, and the seed alone decides them.
    :param ridge: the strength of the regularisation.
    """

    remembers = ("projection", "roots", "owners", "solutions", "is_known")

    def __init__(self, ensemble_size: int = 1000, features: int = 2000, ridge: float = 0.3) -> None:
        check_count("ensemble_size", ensemble_size, least=2, most=MOST_MEMBERS)
        check_count("features", features, most=MOST_FEATURES)
        check_number("ridge", ridge)
        self.ensemble_size = ensemble_size
        self.features = features
        self.ridge = ridge
        super().__init__()

    def targets(self, network: Network, x: Tensor, y: Tensor) -> Tensor:
        """With each sample's member as the last column. Features could round otherwise in another batch."""
        members = np.concatenate(
            [parts_of(one.detach().cpu().numpy(), self.ensemble_size) for one in x.split(at_once(x))]
        )
        probabilities = network.target(y)
        return torch.cat([probabilities, probabilities.new_tensor(members)[:, None]], dim=1)

    def learnt(self, memory: Statistics, z: Tensor, y: Tensor) -> Statistics:
        y, members = y[:, :-1], y[:, -1].long()
        memory = memory or self._blank(z, y.shape[1])
        solutions, roots, owners = memory["solutions"].clone(), [], []
        for chosen, old, new in self._alike(memory["owners"], members):
            added = torch.cat([lifted(z[new], memory["projection"]), y[new]], dim=2)
            rows = torch.cat([memory["roots"][old], added], dim=1).double()
            if not is_traced(rows):  # a rotation changes no solution, and its slope can be infinite
                rows = torch.linalg.qr(rows, mode="r").R
            solutions[chosen] = self._solved(rows[..., : self.features], rows[..., self.features :]).to(z)
            roots.append(rows.flatten(0, 1).to(z))
            owners.append(chosen.repeat_interleave(rows.shape[1]))
        is_known = memory["is_known"].index_put((members, y.argmax(1)), memory["is_known"].new_ones(()))
        kept = memory["projection"], torch.cat(roots), torch.cat(owners), solutions, is_known
        return dict(zip(self.remembers, kept, strict=True))

    def scores(self, memory: Statistics, z: Tensor, nb_classes: int) -> Tensor:
        each = self._of_members(memory, z)
        has_samples = memory["is_known"].amax(1).expand(each.shape[:2])
        votes = torch.zeros_like(each[:, 0]).scatter_add(1, each.argmax(2), has_samples)
        soft = (_SHARPNESS * each).softmax(2).sum(1) if each.requires_grad else None
        return self.as_logits(votes, self.ensemble_size, soft)

    def tally(self, memory: Statistics, z: Tensor, nb_classes: int, slack: float) -> np.ndarray:
        """A member near a tie may vote for any class that is."""
        errors = slack * memory["solutions"].norm(dim=2).amax(1, keepdim=True).clamp_min(1)
        each = self._of_members(memory, z)
        is_possible = (each >= each.amax(2, keepdim=True) - 2 * errors) & (each > SILENCED)
        is_sure = is_possible & (is_possible.sum(2, keepdim=True) == 1)
        return torch.stack([is_sure.sum(1), is_possible.sum(1)]).cpu().numpy()

    def _of_members(self, memory: Statistics, z: Tensor) -> Tensor:
        """Shape (n, members, classes)."""
        features, solutions = lifted(z, memory["projection"]), memory["solutions"].flatten(0, 1)
        if is_traced(features, solutions):
            each = features @ solutions.T
        else:
            with fast_inference(z.device):
                each = functional.linear(features, solutions, None)
        return torch.where(memory["is_known"] > 0, each.unflatten(1, memory["is_known"].shape), SILENCED)

    def _alike(self, owners: Tensor, members: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Members of equally many old and new rows, with the places of both. So none is padded to another's size."""
        orders = [one.argsort(stable=True) for one in (owners, members)]
        sizes = torch.stack([one.bincount(minlength=self.ensemble_size) for one in (owners, members)], dim=1)
        starts, groups = sizes.cumsum(0) - sizes, []
        for counts in sizes[sizes.sum(1) > 0].unique(dim=0):
            alike = (sizes == counts).all(1).nonzero()[:, 0]
            for chosen in alike.split(max(1, _VALUES_AT_ONCE // (int(counts.sum()) * self.features))):
                old, new = (
                    order[start[:, None] + torch.arange(count, device=order.device)]
                    for order, start, count in zip(orders, starts[chosen].T, counts.tolist(), strict=True)
                )
                groups.append((chosen, old, new))
        return groups

    def _solved(self, rows: Tensor, targets: Tensor) -> Tensor:
        """In the dual form, as most members have far fewer rows than features. Shape (members, classes, features)."""
        kernel = rows @ rows.mT + self.ridge * torch.eye(rows.shape[1]).to(rows)
        return torch.linalg.solve(kernel, targets).mT @ rows

    def _blank(self, z: Tensor, nb_classes: int) -> Statistics:
        blank = (
            torch.randn(z.shape[1], self.features).to(z),
            z.new_empty(0, self.features + nb_classes),
            z.new_empty(0, dtype=torch.int64),
            z.new_zeros(self.ensemble_size, nb_classes, self.features),
            z.new_zeros(self.ensemble_size, nb_classes),
        )
        return dict(zip(self.remembers, blank, strict=True))
