"""ART's `PyTorchClassifier`, mended where it breaks under copying, chained preprocessors or other devices.

Every use of ART's private names is here. tests/test_internals.py fails when a release changes one.
"""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from art import config
from art.defences.preprocessor.preprocessor import Preprocessor, PreprocessorPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from art_cl.devices import find_device
from art_cl.errors import InputError, check_name
from art_cl.estimators.features import FEATURE_LAYER, activations
from art_cl.estimators.preprocessing import Steps, preprocess
from art_cl.torch_internals import uncopied_attributes
from art_cl.training.anatomy import copy_model, frozen_norms, scores_of, stepped_weights
from art_cl.training.rates import restore_rates

_POSITIONAL = list(inspect.signature(PyTorchClassifier.__init__).parameters)[1:]


class CompatibleClassifier(PyTorchClassifier):
    """Takes every `PyTorchClassifier` argument, and `device`, which may also be `cuda:N` or `mps`."""

    _model: Any

    def __init__(self, *args: Any, device: str | torch.device | None = None, **kwargs: Any) -> None:
        arguments = dict(zip(_POSITIONAL, args, strict=False))
        if len(args) > len(_POSITIONAL) or arguments.keys() & kwargs:
            raise TypeError("The positional arguments must be those of PyTorchClassifier, each given once.")
        chosen = None if device is None else find_device(device)
        if chosen is not None:
            kwargs["device_type"] = "cpu"  # ART would put the model on the first GPU meanwhile
        super().__init__(**arguments | kwargs)
        if chosen is not None:
            self._device = chosen
            self._device_type = "gpu" if chosen.type == "cuda" else "cpu"
        self._move_to_device()

    def _move_to_device(self) -> None:
        self._model.to(self._device)
        if isinstance(self.loss, nn.Module):  # it may hold class weights
            self.loss.to(self._device)
        for step in self.preprocessing_operations:
            placed(step, self._device)

    def _make_model_wrapper(self, model: nn.Module) -> nn.Module:
        return _OutputList(model, self._scores)

    def _scores(self, output: Any, nb_samples: int) -> Tensor:
        """What ART's gradients and trainers take for the model's output."""
        return scores_of(output, nb_samples, self.nb_classes)

    def _as_input(self, x: np.ndarray | Tensor) -> Tensor:
        network, steps = self._network_and_steps()
        return steps.as_input(network, x)

    def _network_and_steps(self) -> tuple[nn.Module, Steps]:
        """The network whose layers `get_activations` reads, and what surrounds it."""
        return self.model, Steps(self)

    def _steps(self, fit: bool) -> list[Preprocessor]:
        return Steps(self).training if fit else Steps(self).prediction

    def _expect_step(self, rows: Tensor) -> None:
        """ART's trainers preprocess a batch for training just before they step on it."""

    def _apply_preprocessing(self, x: Any, y: Any, fit: bool = False, no_grad: bool = True) -> tuple[Any, Any]:
        with torch.set_grad_enabled(not no_grad):
            labels = None if y is None else torch.as_tensor(y, device=self._device)
            rows, labels = preprocess(self._steps(fit), self._as_input(x), labels)
        if fit:
            self._expect_step(rows)
        if isinstance(x, Tensor):
            return rows, labels
        return rows.cpu().numpy(), None if labels is None else labels.cpu().numpy()

    def _apply_preprocessing_gradient(self, x: np.ndarray, gradients: np.ndarray, fit: bool = False) -> np.ndarray:
        with torch.enable_grad():
            before = self._as_input(x).requires_grad_()
            after, _ = preprocess(self._steps(fit), before)

        def pull_back(gradient: Tensor) -> Tensor:
            return torch.autograd.grad(after, before, gradient, retain_graph=True)[0]

        given = self._as_input(gradients)
        per_class = given.ndim > after.ndim
        pulled = torch.stack([pull_back(one) for one in given.unbind(1)], 1) if per_class else pull_back(given)
        return pulled.cpu().numpy()

    def get_activations(
        self, x: np.ndarray | Tensor, layer: int | str | None = None, batch_size: int = 128, framework: bool = False
    ) -> np.ndarray | Tensor:
        """Read one layer. No hook is left on the model.

        :param x: samples of shape `(n, *input_shape)`.
        :param layer: one of `layer_names`, by name or index.
        :param batch_size: samples a forward pass.
        :param framework: return a tensor that can be differentiated.
        :return: the layer's output for each sample.
        """
        if isinstance(layer, int):
            layer = self.layer_names[layer]
        if not isinstance(layer, str):
            raise TypeError("layer must be a name or an index.")
        check_name("layer", layer, self.layer_names)
        network, steps = self._network_and_steps()
        with torch.set_grad_enabled(framework):
            batches = steps.for_prediction(self._as_input(x)).split(batch_size)
            found = torch.cat([activations(network.eval(), layer, batch) for batch in batches])
        return found if framework else found.cpu().numpy()

    def set_params(self, **kwargs: Any) -> None:
        """As in ART. A new `model` needs an `optimizer` of its own weights in the same call."""
        if "model" in kwargs:
            self._check_optimizer(kwargs["model"], kwargs.get("optimizer", self.optimizer))
            kwargs["model"] = self._make_model_wrapper(kwargs["model"])
        super().set_params(**kwargs)
        self._layer_names = self._model.get_layers
        self._move_to_device()

    def _check_optimizer(self, model: nn.Module, optimizer: torch.optim.Optimizer | None) -> None:
        if optimizer is not None and stepped_weights(optimizer).isdisjoint(model.parameters()):
            raise InputError("The optimizer holds none of the model's weights, so it would train another model.")

    def clone_for_refitting(self) -> Self:
        """An independent copy with fresh weights and a fresh optimiser of the same settings."""
        clone = copy.deepcopy(self)
        clone.reset()
        return clone

    def reset(self) -> None:
        """Draw the trainable weights afresh and empty the optimiser."""
        redraw(self.model, self.optimizer)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        copy_model(self.model, self.optimizer, memo)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    # ART's versions go through files in the user's home folder.
    def __getstate__(self) -> dict[str, Any]:
        private = {} if self.optimizer is None else uncopied_attributes(self.optimizer)
        return {"classifier": dict(vars(self)), "optimizer": private}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state["classifier"])
        for name, value in state["optimizer"].items():
            setattr(self.optimizer, name, value)


def redraw(model: nn.Module, optimizer: torch.optim.Optimizer | None) -> None:
    """Frozen layers keep what they hold."""
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules()):
        raise InputError("A TorchScript model cannot draw fresh weights; use the module that it was made from.")
    frozen: list[Tensor] = [weight for weight in model.parameters() if not weight.requires_grad]
    frozen += [buffer for layer in frozen_norms(model, None) for buffer in layer.buffers()]
    values = [tensor.detach().clone() for tensor in frozen]
    model.apply(lambda layer: getattr(layer, "reset_parameters", lambda: None)())
    for tensor, value in zip(frozen, values, strict=True):
        tensor.data.copy_(value)
    model.zero_grad()
    if optimizer is not None:
        optimizer.state = defaultdict(dict)
        restore_rates(optimizer)


def layer_names_of(model: nn.Module) -> list[str]:
    """ART's detectors of poison read the last one, so that is the features and not the logits."""
    layers = model.named_modules(remove_duplicate=False)
    return [*(name for name, _ in layers if name and "." not in name), FEATURE_LAYER]


def placed(step: Any, device: torch.device) -> Any:
    """The preprocessor, working on that device."""
    if isinstance(step, PreprocessorPyTorch):
        step._device = device
    return step


def differentiable_scores(classifier: PyTorchClassifier, x: Tensor) -> Tensor:
    return classifier._predict_framework(x)[0]


def saved_file(filename: str | Path, path: str | Path | None) -> Path:
    """Where ART's `save(filename, path)` points."""
    return Path(config.ART_DATA_PATH if path is None else path, filename)


class _OutputList(nn.Module):
    """What ART expects around a model, as a class that pickle can find."""

    def __init__(self, model: nn.Module, scores: Callable[[Any, int], Tensor]) -> None:
        super().__init__()
        self._model = model
        self._scores = scores

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self._scores(self._model(x.clone()), len(x))]

    @property
    def get_layers(self) -> list[str]:
        return layer_names_of(self._model)
