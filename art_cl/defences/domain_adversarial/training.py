"""Training a generator against one critic a class."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.certificates.linear.matrices import Matrix
from art_cl.defences.domain_adversarial.generator import Generator
from art_cl.defences.map_training import MapSettings
from art_cl.errors import RunError
from art_cl.progress import Tick, silent
from art_cl.seeds import derive_seed, seeded

_CRITIC_WIDTH = 64
_FREE_NECK = 16
_MASKS = 512
_MAX_HELD_VALUES = 2**28


class _Critics(nn.Module):
    """One three-layer MLP for each class, all run in one batched product a layer."""

    def __init__(self, nb_classes: int, nb_inputs: int) -> None:
        super().__init__()
        sizes = [(nb_inputs, _CRITIC_WIDTH), (_CRITIC_WIDTH, _CRITIC_WIDTH), (_CRITIC_WIDTH, 1)]
        self.matrices = nn.ParameterList(torch.randn(nb_classes, n, m) / n**0.5 for n, m in sizes)
        self.biases = nn.ParameterList(torch.zeros(nb_classes, 1, m) for _, m in sizes)

    def forward(self, x: Tensor) -> Tensor:
        """Logits of being real, for samples of shape (classes, n, features)."""
        for layer, (matrix, bias) in enumerate(zip(self.matrices, self.biases, strict=True)):
            x = torch.baddbmm(bias, functional.leaky_relu(x, 0.2) if layer else x, matrix)
        return x


def train_generator(
    x: Matrix,
    y: np.ndarray,
    shape: tuple[int, ...],
    target_x: np.ndarray,
    target_y: np.ndarray,
    judge: Callable[[Tensor], Tensor] | None,
    settings: MapSettings,
    seed: int,
    device: torch.device,
    tick: Tick = silent,
) -> Generator:
    """A float64 generator on the CPU that makes the samples of class c look like the target's class c.

    `judge` gives the target classes' logits for flat target samples. Without it only the critics teach, and the
    neck's units are not tied to classes.
    """
    nb_classes, count = int(y.max()) + 1, settings.rows_per_class
    with seeded(derive_seed(seed, "map"), device), torch.enable_grad():
        if judge is None:
            models = target_x[np.random.randint(len(target_x), size=_FREE_NECK)]
        else:
            models = np.array([target_x[target_y == c].mean(axis=0) for c in range(nb_classes)])
        generator = Generator.for_rows(x, y, shape, len(models), target_x.shape[1], settings.words).to(device)
        critics = _Critics(nb_classes, target_x.shape[1]).to(device)
        generator.output.weight.data.copy_(torch.tensor(models.T).logit(0.01))  # each unit starts by painting its model
        generator.output.bias.data.zero_()
        draw_source = _source_sampler(generator, x, y, settings)
        draw_target = _sampler(torch.tensor(target_x, dtype=torch.float32, device=device), target_y, nb_classes, count)
        labels = torch.arange(nb_classes, device=device).repeat_interleave(count)
        for_generator, for_critics = (
            torch.optim.Adam(network.parameters(), settings.lr, betas=(0.5, 0.999), fused=True)
            for network in (generator, critics)
        )
        for step in range(settings.steps):
            # Winding down keeps the last few batches from deciding where the boundary lies.
            for_generator.param_groups[0]["lr"] = settings.lr * (1 - step / settings.steps)
            neck = generator.read(draw_source())
            fake = generator.paint(neck)
            _descend(for_critics, _judged_real(critics(draw_target())) + _judged_real(-critics(fake.detach())))
            views = () if judge is None else (neck.flatten(0, 1), judge(fake.flatten(0, 1)))
            misread = sum(functional.cross_entropy(logits, labels) for logits in views)
            _descend(for_generator, _judged_real(critics(fake)) + settings.classification * misread)
            tick((step + 1) / settings.steps)
    generator = generator.requires_grad_(False).cpu().double().eval()
    for weight in generator.neck.parameters():
        weight.mul_(settings.sharpness)
    if not all(weight.isfinite().all() for weight in generator.parameters()):
        raise RunError("The map's loss turned NaN; lower its learning rate.")
    return generator


def _judged_real(logits: Tensor) -> Tensor:
    """The critics' loss if these samples are real."""
    return functional.softplus(-logits).mean()


def _source_sampler(generator: Generator, x: Matrix, y: np.ndarray, settings: MapSettings) -> Callable[[], Tensor]:
    """Draws normalised source samples, with input dropout."""
    width, device = len(generator.columns), generator.columns.device
    nb_classes = int(y.max()) + 1
    each = max(settings.rows_per_class, _MAX_HELD_VALUES // width // nb_classes)
    held = np.concatenate([np.random.permutation(np.flatnonzero(y == c))[:each] for c in range(nb_classes)])
    rows = torch.cat([block.half() for block in generator.normalised_blocks(x[held])])
    draw = _sampler(rows, y[held], nb_classes, settings.rows_per_class)
    # Drawing a fresh mask for thousands of words would take longer than the step itself.
    masks = functional.dropout(torch.ones(_MASKS, width, device=device), settings.dropout)
    return lambda: masks[torch.randint(_MASKS, (nb_classes, settings.rows_per_class), device=device)].mul_(draw())


def _sampler(x: Tensor, y: np.ndarray, nb_classes: int, count: int) -> Callable[[], Tensor]:
    """Draws `count` samples of each class, shape (classes, count, features), without leaving the device."""
    by_class = torch.tensor(np.argsort(y, kind="stable"), device=x.device)
    sizes = torch.tensor(np.bincount(y)[:nb_classes, None], device=x.device)
    starts = sizes.cumsum(0) - sizes
    return lambda: x[by_class[starts + torch.randint(2**31, (nb_classes, count), device=x.device) % sizes]]


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
