"""Whether torch's `vmap` can take a model."""

import logging
import warnings
from collections.abc import Callable

import torch

_log = logging.getLogger(__name__)


def can_vectorise(work: str, small_trial: Callable[[], object]) -> bool:
    """Ask once, before the work. vmap refuses recurrent layers, TorchScript and branches that depend on the data."""
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns where it has to loop
            small_trial()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        _log.info("%s go one by one, as vmap refuses this model: %s", work, error)
        return False
    return True
