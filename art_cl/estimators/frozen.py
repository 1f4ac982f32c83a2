"""A classifier's answers as they are now, for ever."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from art_cl.data.lazy import blocks_of, some_of
from art_cl.errors import InputError
from art_cl.estimators.art_compat import placed
from art_cl.estimators.independence import NOT_REPEATABLE, agree, check_independent, tolerance
from art_cl.estimators.member import Member
from art_cl.estimators.preprocessing import to_tensor
from art_cl.estimators.stored_steps import described, rebuilt
from art_cl.models.inference import fast_inference
from art_cl.models.pretrained import frozen_backbones
from art_cl.seeds import seeded
from art_cl.training.anatomy import copy_model, float_type, named_tensors
from art_cl.training.batches import SAMPLES_AT_ONCE
from art_cl.training.heads import Heads
from art_cl.training.network import SILENCED, Network

_TRIAL_ROWS, _PROBE_ROWS = 16, 2


class Answers(NamedTuple):
    """`sure` marks the samples whose class no batch size, precision or device can change."""

    scores: np.ndarray
    classes: np.ndarray
    sure: np.ndarray


class Frozen:
    """Its own model, statistics, heads, preprocessors and postprocessors, in full float32. It has no optimiser."""

    probe: tuple[np.ndarray, np.ndarray]  # made-up samples, and their outputs when the copy was taken

    def __init__(self, member: Member) -> None:
        model = copy_model(member.model).eval()
        for weight in model.parameters():
            weight.requires_grad_(False).grad = None
        for backbone in frozen_backbones(model):
            backbone.precision = "float32"
        if float_type(model).itemsize < 4:
            model.float()
        self.network = Network(model, copy.deepcopy(member.loss), member.nb_classes, heads=member.history.heads)
        self.steps = copy.deepcopy(member.preprocessing)

    @classmethod
    def of(cls, member: Member, x: np.ndarray) -> Self:
        """Tried on some of the samples `x`, of which it keeps none."""
        frozen, x = cls(member), some_of(x)
        frozen.check_repeatable(x)
        made_up = np.random.default_rng(0).uniform(x.min(0), x.max(0), (_PROBE_ROWS, *x.shape[1:])).astype(x.dtype)
        frozen.probe = made_up, frozen._outputs(made_up)
        return frozen

    def forward(self, x: Tensor) -> Tensor:
        """Differentiable, and before the postprocessors."""
        with _full_precision():
            samples = self.steps.for_prediction(self.steps.as_input(self.network.model, x))
            return self.network.within_head(self.network(samples))

    def answers(self, x: np.ndarray) -> Answers:
        outputs = self._outputs(x)
        scores = self.steps.postprocessed(outputs)
        logits = self._as_logits(scores)
        classes = logits.argmax(axis=1)
        is_answer = np.arange(logits.shape[1]) == classes[:, None]
        against = np.where(is_answer, -1, 1)[:, -outputs.shape[1] :] * tolerance(outputs)
        worst = self._as_logits(self.steps.postprocessed(outputs + against))
        return Answers(scores, classes, worst[is_answer] > np.where(is_answer, -np.inf, worst).max(axis=1))

    def widened(self, scores: Tensor, nb_classes: int) -> Tensor:
        """With the classes that were added since, which it never answers."""
        added = nb_classes - self.network.nb_classes
        if added < 0:
            raise InputError(f"A seal answers {self.network.nb_classes} classes, but the classifier has {nb_classes}.")
        if added == 0:
            return scores
        logits = self.network.all_logits(scores)
        lowest = (2 * logits.detach().amax(1, keepdim=True)).clamp_max(SILENCED)
        return torch.cat([logits, lowest.expand(-1, added)], dim=1)

    def check_repeatable(self, x: np.ndarray) -> None:
        x = some_of(x)
        check_independent(self._outputs, self.network.model, x)
        outputs, answers = self._outputs(x[:_TRIAL_ROWS]), []
        for seed in (1, 2):
            with seeded(seed, self.network.device):
                answers.append(self.steps.postprocessed(outputs))
        if not np.array_equal(answers[0], answers[1]):
            raise InputError(NOT_REPEATABLE)
        with torch.enable_grad():
            if self.forward(to_tensor(x[:_PROBE_ROWS], self.network.device)).requires_grad:
                raise InputError("The model uses trainable weights from outside itself, which a copy would share.")

    def is_intact(self) -> bool:
        return agree(self._outputs(self.probe[0]), self.probe[1])

    def state_dict(self) -> dict[str, Any]:
        after = [step for step in self.steps.postprocessors if step.apply_predict]
        return {
            "tensors": list(named_tensors(self.network.model).values()),  # by place, as wrapping renames them
            "nb_classes": self.network.nb_classes,
            "heads": asdict(self.network.heads),
            "steps": [list(map(described, steps)) for steps in (self.steps.prediction, after)],
            "probe": self.probe,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], like: Member) -> Self:
        """A file holds no code, so `like` lends the kinds of layers and steps."""
        frozen, failure = cls(like), "A sealed copy has other layers or preprocessing than the classifier has now"
        network, at_hand = frozen.network, [*frozen.steps.all, *frozen.steps.postprocessors]
        try:
            for tensor, saved in zip(named_tensors(network.model).values(), state["tensors"], strict=True):
                tensor.data = saved.detach().to(network.device, copy=True)
            frozen.network = Network(
                network.model, network.criterion, state["nb_classes"], heads=Heads(**state["heads"])
            )
            before, frozen.steps.postprocessors = (
                [placed(rebuilt(kind, settings, at_hand), network.device) for kind, settings in steps]
                for steps in state["steps"]
            )
            frozen.steps.defences, frozen.steps.scale = before[:-1], before[-1] if before else None
            frozen.probe = copy.deepcopy(state["probe"])
            is_intact = frozen.is_intact()
        except (ValueError, LookupError, TypeError, RuntimeError) as error:
            raise InputError(f"{failure}, so it cannot be rebuilt from a file.") from error
        if not is_intact:
            raise InputError(f"{failure}, so rebuilt from a file it would answer otherwise.")
        return frozen

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        batches = (
            one for block in blocks_of(x) for one in to_tensor(block, self.network.device).split(SAMPLES_AT_ONCE)
        )
        with fast_inference(self.network.device):
            return torch.cat([self.forward(batch) for batch in batches]).float().cpu().numpy()

    def _as_logits(self, scores: np.ndarray) -> np.ndarray:
        return self.network.all_logits(torch.as_tensor(scores)).numpy() if scores.shape[1] == 1 else scores


@contextmanager
def _full_precision() -> Iterator[None]:
    """torch may round float32 products to TF32 or bfloat16, and on a GPU does so for convolutions by default."""
    backends: Any = torch.backends
    onednn, cudnn = backends.mkldnn, backends.cudnn
    with ExitStack() as restore:
        for kernel in (backends.cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv, onednn.rnn):
            if kernel.fp32_precision in ("tf32", "bf16"):
                restore.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
                kernel.fp32_precision = "ieee"
        yield
