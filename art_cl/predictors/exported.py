"""A `.pt2` file of `torch.export`, run operator by operator.

`torch.export.load` unpickles, and evaluates text from the file as Python. This reads only the graph's JSON and raw
tensors, and calls only ATen's operators and plain arithmetic, so a file cannot run code.
"""

import hashlib
import json
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor

from art_cl.errors import InputError
from art_cl.models.inference import fast_inference
from art_cl.predictors.numbers import NumberInputs
from art_cl.predictors.predictor import Predictor
from art_cl.torch_internals import exported_enumerations
from art_cl.training.anatomy import scores_of

_ARITHMETIC = "add sub mul truediv floordiv mod neg pos eq ne lt le gt ge and_ or_"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{"torch.sym_max": max, "torch.sym_min": min, "torch.sym_float": float, "torch.sym_int": int},
    **{"torch.sym_not": operator.not_, "math.trunc": math.trunc},
}
_READS_FILES = ("from_file", "save")
_STORED = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}


def exported_predictor(name: str, path: Path, inputs: NumberInputs, device: torch.device) -> Predictor:
    try:
        program = Program(path, device)
    except (OSError, BadZipFile, LookupError, ValueError, AttributeError, StopIteration, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as a file of torch.export.save ({error}).") from error
    with path.open("rb") as file:
        fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
    return inputs.declared(name, program, program.shape, fingerprint=fingerprint, device=str(device))


class Program:
    """`shape` is that of its one input, with None for a size that is free."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._device, self._enumerations = device, exported_enumerations()
        with ZipFile(path) as archive:
            root = archive.namelist()[0].partition("/")[0]
            module = json.loads(archive.read(f"{root}/models/model.json"))["graph_module"]
            tensors = self._tensors(archive, root, "weights") | self._tensors(archive, root, "constants")
        graph, specs = module["graph"], [next(iter(one.items())) for one in module["signature"]["input_specs"]]
        self._stored = {spec["arg"]["name"]: tensors[spec[_STORED[kind]]] for kind, spec in specs if kind in _STORED}
        given = [spec["arg"] for kind, spec in specs if kind not in _STORED]
        if len(given) != 1:
            raise ValueError(f"it takes {len(given)} inputs, where one tensor is needed")
        self._input = given[0]["as_tensor"]["name"]
        declared = graph["tensor_values"][self._input]
        self.shape = [size.get("as_int") for size in declared["sizes"]]
        self._dtype = self._enumerations["as_scalar_type"][declared["dtype"]]
        self._outputs = [
            one["user_output"]["arg"] for one in module["signature"]["output_specs"] if "user_output" in one
        ]
        # Some assert the device on which it was exported.
        self._nodes = [node for node in graph["nodes"] if "_assert_tensor_metadata" not in node["target"]]
        self._functions = [_function(node["target"]) for node in self._nodes]
        last_use = {name: step for step, node in enumerate(self._nodes) for name in _names_in(node["inputs"])}
        self._spent: list[list[str]] = [[] for _ in self._nodes]
        for name in last_use.keys() - set(_names_in(self._outputs)):
            self._spent[last_use[name]].append(name)

    def __call__(self, x: np.ndarray) -> Tensor:
        values: dict[str, Any] = {
            **self._stored,
            self._input: torch.tensor(x).to(self._device, self._dtype).contiguous(),
        }
        with fast_inference(self._device):
            for node, function, spent in zip(self._nodes, self._functions, self._spent, strict=True):
                given = [(one["name"], one.get("kind"), self._value(one["arg"], values)) for one in node["inputs"]]
                by_name = {name: value for name, kind, value in given if kind == 2}
                returned = function(*(value for _, kind, value in given if kind != 2), **by_name)
                _keep(node["outputs"], returned, values)
                for name in spent:
                    del values[name]
        return scores_of([self._value(output, values) for output in self._outputs], len(x))

    def _value(self, argument: dict[str, Any], values: dict[str, Any]) -> Any:
        ((kind, content),) = argument.items()
        if kind in self._enumerations:
            return self._enumerations[kind][content]
        if kind in ("as_name", "name"):
            return values[content]
        if kind in ("as_none", "as_device"):
            return None if kind == "as_none" else self._device
        if kind in ("as_float", "as_floats"):  # JSON has infinity only as text
            return np.array(content, dtype=float).tolist()
        if isinstance(content, list):
            return [self._value(item, values) if isinstance(item, dict) else item for item in content]
        return self._value(content, values) if isinstance(content, dict) else content

    def _tensors(self, archive: ZipFile, root: str, kind: str) -> dict[str, Tensor]:
        tensors = {}
        for name, entry in json.loads(archive.read(f"{root}/data/{kind}/model_{kind}_config.json"))["config"].items():
            if entry["use_pickle"]:
                raise ValueError(f"{name} is pickled, and pickles are never loaded")
            described, content = (
                entry["tensor_meta"],
                bytearray(archive.read(f"{root}/data/{kind}/{entry['path_name']}")),
            )
            dtype = self._enumerations["as_scalar_type"][described["dtype"]]
            flat = torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)
            sizes, strides = ([one["as_int"] for one in described[key]] for key in ("sizes", "strides"))
            tensors[name] = flat.as_strided(sizes, strides, described["storage_offset"]["as_int"]).to(self._device)
        return tensors


def _function(target: str) -> Callable[..., Any]:
    match target.split("."):
        case ["torch", "ops", "aten", name, overload] if name not in _READS_FILES:
            packet = getattr(torch.ops.aten, name)
            if overload in packet.overloads():
                return getattr(packet, overload)
    if target not in _FUNCTIONS:
        raise ValueError(f"it calls {target}, which is none of ATen's operators; run it in a function of yours")
    return _FUNCTIONS[target]


def _names_in(content: Any) -> list[str]:
    """Of the values that these arguments refer to."""
    if isinstance(content, list):
        return [name for item in content for name in _names_in(item)]
    if not isinstance(content, dict):
        return []
    if content.keys() in ({"name"}, {"as_name"}):
        return list(content.values())
    return _names_in(list(content.values()))


def _keep(outputs: list[dict[str, Any]], returned: Any, values: dict[str, Any]) -> None:
    for output, value in zip(outputs, returned if len(outputs) > 1 else [returned], strict=False):
        values.update(zip(_names_in(output), value if "as_tensors" in output else [value], strict=False))
