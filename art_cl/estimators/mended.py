"""ART's `PyTorchClassifier`, mended where it breaks under copying, chained preprocessors or other devices."""

import copy
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from art import config
from art.defences.preprocessor.preprocessor import PreprocessorPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from art_cl.devices import find_device
from art_cl.errors import InputError, check_name
from art_cl.estimators.preprocessing import active_steps, preprocess, to_tensor


class MendedClassifier(PyTorchClassifier):
    """Takes every `PyTorchClassifier` argument, and `device`, which may also be `cuda:N` or `mps`."""

    _model: Any

    def __init__(self, *args: Any, device: str | torch.device | None = None, **kwargs: Any) -> None:
        chosen = None if device is None else find_device(device)
        if chosen is not None:
            kwargs["device_type"] = "cpu"  # ART would put the model on the first GPU meanwhile
        super().__init__(*args, **kwargs)
        if chosen is not None:
            self._device = chosen
            self._device_type = "gpu" if chosen.type == "cuda" else "cpu"
        self._move_to_device()

    def _move_to_device(self) -> None:
        self._model.to(self._device)
        for step in self.preprocessing_operations:
            if isinstance(step, PreprocessorPyTorch):
                step._device = self._device

    def _make_model_wrapper(self, model: nn.Module) -> nn.Module:
        return _OutputList(model)

    def _as_input(self, x: np.ndarray | Tensor) -> Tensor:
        dtype = next((weight.dtype for weight in self.model.parameters()), torch.float32)
        return x.to(self._device, dtype) if isinstance(x, Tensor) else to_tensor(x, self._device, dtype)

    def _apply_preprocessing(self, x: Any, y: Any, fit: bool = False, no_grad: bool = True) -> tuple[Any, Any]:
        with torch.set_grad_enabled(not no_grad):
            labels = None if y is None else torch.as_tensor(y, device=self._device)
            rows, labels = preprocess(active_steps(self, fit=fit), self._as_input(x), labels)
        if isinstance(x, Tensor):
            return rows, labels
        return rows.cpu().numpy(), None if labels is None else labels.cpu().numpy()

    def _apply_preprocessing_gradient(self, x: np.ndarray, gradients: np.ndarray, fit: bool = False) -> np.ndarray:
        with torch.enable_grad():
            before = self._as_input(x).requires_grad_()
            after, _ = preprocess(active_steps(self, fit=fit), before)

        def pull_back(gradient: Tensor) -> Tensor:
            return torch.autograd.grad(after, before, gradient, retain_graph=True)[0]

        given = self._as_input(gradients)
        per_class = given.ndim > after.ndim
        pulled = torch.stack([pull_back(one) for one in given.unbind(1)], 1) if per_class else pull_back(given)
        return pulled.cpu().numpy()

    def get_activations(
        self, x: np.ndarray | Tensor, layer: int | str | None = None, batch_size: int = 128, framework: bool = False
    ) -> np.ndarray | Tensor:
        """The output of one of `layer_names`, by name or index. No hook is left on the model."""
        if isinstance(layer, int):
            layer = self.layer_names[layer]
        if not isinstance(layer, str):
            raise TypeError("layer must be a name or an index.")
        check_name("layer", layer, self.layer_names)
        outputs: list[Tensor] = []
        self._model.eval()
        hook = self.model.get_submodule(layer).register_forward_hook(lambda _, __, out: outputs.append(out.clone()))
        with hook, torch.set_grad_enabled(framework):
            rows, _ = self._apply_preprocessing(self._as_input(x), None, no_grad=not framework)
            activations = []
            for batch in rows.split(batch_size):
                self.model(batch)
                activations.append(outputs[-1])  # a layer may run more than once
                outputs.clear()
        return torch.cat(activations) if framework else torch.cat(activations).cpu().numpy()

    def set_params(self, **kwargs: Any) -> None:
        """As in ART. A new `model` needs an `optimizer` of its own weights in the same call."""
        if "model" in kwargs:
            self._check_optimizer(kwargs["model"], kwargs.get("optimizer", self.optimizer))
            kwargs["model"] = _OutputList(kwargs["model"])
            self._layer_names = kwargs["model"].get_layers
        super().set_params(**kwargs)
        self._move_to_device()

    def _check_optimizer(self, model: nn.Module, optimizer: torch.optim.Optimizer | None) -> None:
        if optimizer is not None:
            trained = {weight for group in optimizer.param_groups for weight in group["params"]}
            if trained.isdisjoint(model.parameters()):
                raise InputError("The optimizer holds none of the model's weights, so it would train another model.")

    def clone_for_refitting(self) -> Self:
        """An independent copy with fresh weights and a fresh optimiser of the same settings."""
        clone = copy.deepcopy(self)
        clone.reset()
        return clone

    def reset(self) -> None:
        """Draw the trainable weights afresh and empty the optimiser. Frozen layers keep what they hold."""
        frozen = [(weight, weight.detach().clone()) for weight in self.model.parameters() if not weight.requires_grad]
        super().reset()
        for weight, value in frozen:
            weight.data.copy_(value)
        self.model.zero_grad()
        if self.optimizer is not None:
            self.optimizer.state = defaultdict(dict)

    # ART's versions go through files in the user's home folder.
    def __getstate__(self) -> dict[str, Any]:
        # torch's own copy of an optimiser drops the private attributes that some, such as LBFGS, need.
        attributes = vars(self.optimizer).items() if self.optimizer else ()
        private = {name: value for name, value in attributes if name.startswith("_") and not name.endswith("_hooks")}
        return {"classifier": dict(vars(self)), "optimizer": private}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state["classifier"])
        for name, value in state["optimizer"].items():
            setattr(self.optimizer, name, value)


def saved_file(filename: str | Path, path: str | Path | None) -> Path:
    """Where ART's `save(filename, path)` points."""
    return Path(config.ART_DATA_PATH if path is None else path, filename)


class _OutputList(nn.Module):
    """What ART expects around a model, as a class that pickle can find."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._model = model

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self._model(x)]

    @property
    def get_layers(self) -> list[str]:
        return list(self._model._modules)
