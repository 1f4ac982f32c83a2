"""A model as a user gives it, in Python or on the command line, to a `Predictor`."""

import inspect
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from art_cl.components.names import HUBS
from art_cl.components.users_code import Code
from art_cl.data.normalisation import normalisation_of
from art_cl.data.readers import some
from art_cl.data.readers.folders import is_table
from art_cl.data.readers.grid import fold
from art_cl.data.readers.predictions import read_predictions
from art_cl.data.split import Split, kind_of
from art_cl.data.untouched import Container
from art_cl.errors import InputError
from art_cl.evaluation.outputs import Outputs
from art_cl.files import path_and_key
from art_cl.predictors.numbers import NumberInputs
from art_cl.predictors.predictor import Predictor

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".dill")
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")
_NAME_ON_THE_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\S+)?")
_SAMPLES_FOR_A_FUNCTION = 32  # of texts or images, since it may well run a large network


@dataclass(frozen=True)
class Loader:
    """All that is needed to make sense of a model.

    :param test: the samples that it is to answer.
    :param container: puts samples into the kind of container that the user's own code expects.
    :param model: the factory for a bare checkpoint.
    """

    test: Split
    classes: Sequence[str]
    container: Container
    model: str | None = None
    model_range: tuple[float, ...] = ()
    normalise: str | None = None
    image_size: int | None = None
    channels: str | None = None
    encoding: str | None = None
    device: str = "auto"

    def load(self, given: Any, name: str) -> Predictor:
        """`name` stands for it in messages."""
        return self._from_text(str(given), name) if isinstance(given, str | Path) else self._from_object(given, name)

    @cached_property
    def _numbers(self) -> NumberInputs:
        inputs = NumberInputs.of(self.test.x, tuple(self.test.metadata), self.image_size, self.channels)
        if self.model_range and not inputs.white:
            raise InputError("--model-range rescales pixels, and these samples are none; see --normalise.")
        stated = {"normalisation": normalisation_of(self.normalise or "none"), "model_range": self.model_range}
        return replace(inputs, **stated, is_stated=bool(self.normalise or self.model_range))  # type: ignore[arg-type]

    def _from_object(self, given: Any, name: str) -> Predictor:
        if "torch" in sys.modules and isinstance(given, sys.modules["torch"].nn.Module):
            from art_cl.predictors.modules import module_predictor

            return module_predictor(name, given, self._numbers)
        if hasattr(given, "predict"):
            return self._of_estimator(given, name)
        if callable(given):
            is_heavy = kind_of(self.test.x) == "texts" or self.test.x.ndim > 2
            container = self.container
            return Predictor(
                name, lambda x: given(container(x)), batch_size=_SAMPLES_FOR_A_FUNCTION if is_heavy else None
            )
        if not hasattr(given, "__len__"):
            raise InputError(
                f"{name} is a {type(given).__name__}, which is no model, function or array of predictions."
            )
        headings = tuple(map(str, getattr(given, "columns", ())))
        stored = given.detach().cpu().numpy() if hasattr(given, "detach") else given
        return Predictor(name, labels=headings, stored=Outputs.of(stored, len(self.test), name))

    def _of_estimator(self, estimator: Any, name: str) -> Predictor:
        """One that knows its columns gets those, in its own order and spelling."""
        wanted, container = list(getattr(estimator, "feature_names_in_", ())), self.container
        if not wanted or kind_of(self.test.x) != "table":
            return Predictor(name, lambda x: estimator.predict(container(x)))
        present = {fold(str(heading)): heading for heading in self.test.x.columns}
        # scikit-learn lists the columns that a pipeline drops too, and lets those be absent.
        renamed = {present[fold(own)]: own for own in wanted if fold(own) in present}
        if not renamed:
            raise InputError(f"{name} takes the columns {some(wanted)}, which the test set lacks.")
        return Predictor(name, lambda x: estimator.predict(x[list(renamed)].rename(columns=renamed)))

    def _from_text(self, text: str, name: str) -> Predictor:
        path, key = path_and_key(text)
        suffix, (hub, _, on_the_hub) = path.suffix.casefold(), text.partition(":")
        if path.is_file() and suffix == ".py":
            return self._from_object(_users_object(text, name), name)
        if path.is_file() and (is_table(path) or suffix == ".npy"):
            stored, labels = read_predictions(path, key, self.test, self.classes, self.encoding)
            return Predictor(name, labels=labels, stored=Outputs.of(stored, len(self.test), name))
        if path.is_file() and suffix == ".onnx":
            from art_cl.predictors.onnx import onnx_predictor

            return onnx_predictor(name, path, self.test.x, lambda: self._numbers)
        if suffix in _PICKLES:
            raise InputError(
                f"{text} is a pickle, which could run code and is never loaded; "
                "load it in a file of your own, and give that as file.py:name."
            )
        if path.exists():
            return self._from_weights(text, path, name)
        is_a_name = hub.lower() in HUBS and bool(on_the_hub)
        if is_a_name or (
            _NAME_ON_THE_HUB.fullmatch(text) and not Path(text).parent.exists() and suffix not in _CHECKPOINTS
        ):
            return self._from_library(hub.lower() if is_a_name else "hf", on_the_hub if is_a_name else text, name)
        raise InputError(f"{text} does not exist.")

    def _from_weights(self, text: str, path: Path, name: str) -> Predictor:
        from art_cl.devices import find_device
        from art_cl.predictors.exported import exported_predictor
        from art_cl.predictors.modules import checkpoint_predictor

        if path.suffix.casefold() == ".pt2":
            return exported_predictor(name, path, self._numbers, find_device(self.device))
        describes_itself = path.is_dir() and any(path.glob("*config.json"))
        if describes_itself and (self.model is None or any(path.glob("*.safetensors"))):
            return self._from_library("hf", str(path), name)
        if (path / "state.safetensors").exists():
            raise InputError(
                f"{path} is an update's folder; give the weights in it, or what art-cl export makes of it."
            )
        if self.model is None:
            raise InputError(f"{text} does not say which model it is for; give its factory with --model.")
        numbers = self._numbers
        return checkpoint_predictor(name, text, self.model, len(self.classes), numbers, find_device(self.device))

    def _from_library(self, hub: str, place: str, name: str) -> Predictor:
        from art_cl.devices import find_device
        from art_cl.models.hubs import source_of
        from art_cl.predictors.libraries import library_predictor

        is_overridden = self.normalise or self.model_range or self.image_size
        numbers = self._numbers if is_overridden else None
        return library_predictor(name, source_of(hub, place), self.test, numbers, find_device(self.device))


def _users_object(address: str, name: str) -> Any:
    """A function without arguments is called, for the model that it loads."""
    if ".py:" not in address:
        raise InputError(f"Say which object of {address} is the model, as in {address}:predict.")
    try:
        code = Code.find(address)
        found = code.load()
        with code.importable():
            return found() if inspect.isfunction(found) and not inspect.signature(found).parameters else found
    except Exception as error:
        raise InputError(f"{name} cannot be loaded ({type(error).__name__}: {str(error).rstrip('.')}).") from error
