"""Every use of torch's private names. tests/test_internals.py fails when a release changes one."""

import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

# One call for a list of tensors, and on a GPU one kernel.
subtract_each = torch._foreach_sub
subtract_each_ = torch._foreach_sub_
add_products_ = torch._foreach_addcmul_
copy_each_ = torch._foreach_copy_

# torch leaves float32 products to MKL, which on AMD processors has half the speed of oneDNN.
ONEDNN_PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

_HOOKS = {
    nn.Module: ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
    Tensor: ("_backward_hooks", "_post_accumulate_grad_hooks"),
    Optimizer: ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"),
}


def has_hooks(part: nn.Module | Tensor | Optimizer) -> bool:
    return any(getattr(part, name) for kind, names in _HOOKS.items() if isinstance(part, kind) for name in names)


def compiler_stance() -> str:
    frames = sys.modules.get("torch._dynamo.eval_frame")  # importing it takes a second
    return frames._stance.stance if frames else "default"


def exported_enumerations() -> dict[str, dict[Any, Any]]:
    """What the numbers stand for with which a `.pt2` file names types and layouts, by the kind of argument."""
    from torch._export.serde import serialize

    return {
        "as_scalar_type": serialize._SERIALIZE_TO_TORCH_DTYPE,
        "as_layout": serialize._SERIALIZE_TO_TORCH_LAYOUT,
        "as_memory_format": serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT,
    }


def cpu_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def onednn_linear(x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, matrix, bias, "none", [], "")


def uncopied_attributes(optimizer: Optimizer) -> dict[str, Any]:
    """What torch's own copy of an optimiser drops, though some, such as LBFGS, need it."""
    return {name: value for name, value in vars(optimizer).items() if name[0] == "_" and not name.endswith("_hooks")}
