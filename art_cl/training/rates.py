"""The learning rate at which an optimiser trains a task, which a schedule hides by the time the task is over."""

from typing import Any

from torch.optim import Optimizer

from art_cl.errors import InputError


def note_rates(optimizer: Optimizer, new_task: bool = False) -> None:
    """Keep the task's highest and latest rate in the optimiser, with which they are saved and copied."""
    for group in optimizer.param_groups:
        rate = float(group["lr"])
        group["peak_lr"] = rate if new_task else max(rate, group.get("peak_lr", 0.0))
        group["left_lr"] = rate


def restore_rates(optimizer: Optimizer, factor: float = 1.0) -> None:
    """Undo what a schedule did to the rates, for a copy that is about to learn a task."""
    for group in optimizer.param_groups:
        group["lr"] = factor * _usual_rate(group)
    note_rates(optimizer, new_task=True)


def check_rates(optimizer: Optimizer) -> None:
    groups = optimizer.param_groups
    if not any(group["lr"] for group in groups) and any(map(_usual_rate, groups)):
        raise InputError("A schedule left the learning rate at 0, so nothing would be learnt; set the rate again.")


def _usual_rate(group: dict[str, Any]) -> float:
    rate = float(group["lr"])
    was_set_anew = rate > 0 and rate != group.get("left_lr", rate)
    return rate if was_set_anew else group.get("peak_lr") or float(group.get("initial_lr", rate))
