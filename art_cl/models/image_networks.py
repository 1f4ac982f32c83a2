"""Image networks of the transformers and timm libraries, behind their own preprocessing."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from art_cl.models.hubs import Source, check_library, from_transformers, library_errors, source_of
from art_cl.models.image_processing import ImageProcessing


class StatesItsPreprocessing(nn.Module):
    """Heads stored in format 1 were fitted on images that were stretched whole, and go on getting such images."""

    follows_processor = True

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.follows_processor)

    def set_extra_state(self, state: Tensor) -> None:
        self.follows_processor = bool(state)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        state_dict.setdefault(f"{prefix}_extra_state", torch.tensor(False))
        super()._load_from_state_dict(state_dict, prefix, *arguments)


class ImageNetwork(StatesItsPreprocessing):
    """Images from 0 to 1 of any size, grey or in colour, to features."""

    mean: Tensor
    spread: Tensor

    def __init__(self, source: Source) -> None:
        super().__init__()
        with source.loading("images") as folder:
            network, self._output = _timm_backbone(folder) if source.hub == "timm" else _transformers_backbone(folder)
            self._processing = _processing_of(source.hub, network, folder)
            self._stretched_size, mean, spread = _as_in_format_1(network, folder)
        self.network = network.float().eval()
        for weight in self.network.parameters():
            weight.data = weight.data.clone()  # it may map the file, which may be saved over
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("spread", torch.tensor(spread).view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # rounded pixels cost more accuracy than all other rounding
            pixels = self._processing(x.float()) if self.follows_processor else self._stretched(x.float())
        pixels = pixels.to(next(self.network.parameters()).dtype)
        if self._output == "plain":
            return self.network(pixels).flatten(1)
        found = self.network(pixels, **self._without_masking(pixels))
        if self._output == "pooler" and getattr(found, "pooler_output", None) is not None:
            return found.pooler_output.flatten(1)
        hidden = found.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))

    def _without_masking(self, pixels: Tensor) -> dict[str, Tensor]:
        """A masked autoencoder shuffles its patches by the order of `noise`."""
        if self.network.config.model_type != "vit_mae":
            return {}
        patches = torch.arange(self.network.embeddings.patch_embeddings.num_patches, device=pixels.device)
        return {"noise": patches.expand(len(pixels), -1)}

    def _stretched(self, x: Tensor) -> Tensor:
        resized = nn.functional.interpolate(x, self._stretched_size, mode="bicubic", antialias=True)
        return (resized - self.mean) / self.spread


class WholeClassifier(nn.Module):
    """A library's own classifier, head included, whose weights are yet to be loaded."""

    def __init__(self, hub: str, name: str, nb_classes: int, resize: bool) -> None:
        super().__init__()
        check_library(hub)
        is_architecture = hub == "timm" and "/" not in name and not Path(name).is_dir()  # which needs no download
        folder = self.folder = Path() if is_architecture else source_of(hub, name).folder
        with library_errors(f"{hub}:{name} cannot be loaded for images"):
            if hub == "timm":
                import timm

                self.network = timm.create_model(
                    name.partition("@")[0] if is_architecture else f"local-dir:{folder}", num_classes=nb_classes
                )
            else:
                from transformers import AutoConfig, AutoModelForImageClassification

                config = AutoConfig.from_pretrained(folder, num_labels=nb_classes, trust_remote_code=False)
                self.network = AutoModelForImageClassification.from_config(config, trust_remote_code=False).float()
            self.processing = _processing_of(hub, self.network, folder) if resize else None

    def forward(self, x: Tensor) -> Any:
        return self.network(self.processing(x) if self.processing else x)


def _timm_backbone(folder: Path) -> tuple[Any, str]:
    import timm

    return timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0), "plain"


def _transformers_backbone(folder: Path) -> tuple[Any, str]:
    """With the output that serves as features."""
    from transformers import AutoModel

    network, lacking = from_transformers(AutoModel, folder)
    if hasattr(network, "text_model"):  # CLIP and SigLIP
        network, lacking = network.vision_model, [key for key in lacking if key.startswith("vision_model.")]
    if network.config.model_type == "vit_mae":
        network.config.mask_ratio = 0.0
    if needed := [key for key in lacking if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {needed[0]}")
    return network, "hidden state" if lacking else "pooler"  # a pooler without weights would be random


def _processing_of(hub: str, network: Any, folder: Path) -> ImageProcessing:
    if hub == "timm":
        return ImageProcessing.of_timm(network)
    from transformers import AutoImageProcessor

    return ImageProcessing.of_transformers(AutoImageProcessor.from_pretrained(folder, trust_remote_code=False))


def _as_in_format_1(network: Any, folder: Path) -> tuple[list[int], list[float], list[float]]:
    """The size, the mean and the deviation."""
    if usual := getattr(network, "pretrained_cfg", None):
        return list(usual["input_size"][1:]), usual["mean"], usual["std"]
    file = folder / "preprocessor_config.json"
    stated = json.loads(file.read_bytes()) if file.exists() else {}
    size = stated.get("crop_size") or stated.get("size")
    size = size if isinstance(size, dict) else {"shortest_edge": size}
    sides: Any = [size.get(side) or size.get("shortest_edge") for side in ("height", "width")]
    return sides, stated.get("image_mean") or [0.0], stated.get("image_std") or [1.0]
