"""torch's and ART's private names stay in one file each, and still mean what those files take them to."""

import ast
import copy
import inspect
from pathlib import Path

import pytest
import torch
from art.estimators.classification import PyTorchClassifier

import art_cl
from art_cl import torch_internals
from art_cl.estimators.art_compat import CompatibleClassifier


def test_no_other_file_reads_anothers_private_name():
    package, found = Path(art_cl.__file__).parent, set()
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            is_private = isinstance(node, ast.Attribute) and node.attr[0] == "_" and not node.attr.endswith("__")
            if is_private and ast.unparse(node.value).partition("(")[0] in ("torch", "torch.cpu", "classifier", "step"):
                found.add(file.name)
    assert found == {"torch_internals.py", "art_compat.py"}


@pytest.mark.parametrize(
    "name", ["_make_model_wrapper", "_apply_preprocessing", "_apply_preprocessing_gradient", "_apply_postprocessing"]
)
def test_arts_private_methods_take_the_arguments_that_ours_do(name):
    ours, arts = (
        list(inspect.signature(getattr(kind, name)).parameters) for kind in (CompatibleClassifier, PyTorchClassifier)
    )
    assert ours == arts


def test_arts_private_fields():
    plain = PyTorchClassifier(torch.nn.Linear(2, 2), torch.nn.CrossEntropyLoss(), (2,), 2, device_type="cpu")
    assert {"_model", "_device", "_device_type", "_layer_names"} <= vars(plain).keys()
    assert plain._predict_framework(torch.ones(3, 2))[0].requires_grad


@pytest.mark.parametrize(
    ("part", "register"),
    [
        *((0, f"register_{kind}_hook") for kind in ("forward", "forward_pre", "full_backward", "full_backward_pre")),
        *((1, name) for name in ("register_hook", "register_post_accumulate_grad_hook")),
        *((2, f"register_step_{kind}_hook") for kind in ("pre", "post")),
    ],
)
def test_every_kind_of_hook_is_seen(part, register):
    layer = torch.nn.Linear(2, 2)
    owner = [layer, layer.weight, torch.optim.Adam(layer.parameters())][part]
    assert not torch_internals.has_hooks(owner)
    getattr(owner, register)(print)
    assert torch_internals.has_hooks(owner)


def test_operations_on_lists():
    total, first, second = ([torch.tensor([value])] for value in (1.0, 5.0, 2.0))
    torch_internals.add_products_(total, first, torch_internals.subtract_each(first, second), 0.5)
    torch_internals.subtract_each_(total, second)
    torch_internals.copy_each_(first, total)
    assert first[0].item() == 1 + 0.5 * 5 * 3 - 2


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednns_product():
    x, matrix, bias = torch.randn(5, 3), torch.randn(4, 3), torch.randn(4)
    torch.testing.assert_close(torch_internals.onednn_linear(x, matrix, bias), x @ matrix.T + bias)
    assert isinstance(torch_internals.cpu_has_bfloat16(), bool)


def test_what_a_copied_optimiser_lacks():
    optimizer = torch.optim.LBFGS([torch.nn.Parameter(torch.ones(2))])
    lacking = vars(optimizer).keys() - vars(copy.deepcopy(optimizer)).keys()
    assert "_params" in lacking & torch_internals.uncopied_attributes(optimizer).keys()
