"""Classifiers of the transformers and timm libraries, and PEFT's adapters, behind their own preprocessing."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from art_cl.data.split import Split, kind_of
from art_cl.errors import check_installed
from art_cl.models.hubs import Source, from_transformers, source_of
from art_cl.models.text_classifiers import tokenizer_in
from art_cl.models.weights import library_of, stated_classes
from art_cl.predictors.images import image_predictor
from art_cl.predictors.modules import module_predictor
from art_cl.predictors.numbers import NumberInputs
from art_cl.predictors.predictor import Predictor
from art_cl.predictors.texts import text_predictor

_HEADS = ("classifier.weight", "classifier.out_proj.weight", "classifier.1.weight", "score.weight")
_ADAPTER = "adapter_config.json"


def library_predictor(
    name: str, source: Source, test: Split, numbers: NumberInputs | None, device: torch.device
) -> Predictor:
    """With `numbers`, images are prepared as the user says, and not by the model's processor."""
    reads_texts = kind_of(test.x) in ("texts", "table")
    with source.loading("texts" if reads_texts else "images") as folder:
        base = folder
        if (folder / _ADAPTER).exists():
            network, base = _adapted(folder, reads_texts)
        else:
            network = _timm_classifier(folder) if library_of(folder) == "timm" else _classifier(folder, reads_texts)
        network = network.eval().to(device, torch.float32)
        labels = stated_classes(str(folder)) or stated_classes(str(base))
        described: Any = {"labels": labels, "fingerprint": source.fingerprint}
        if reads_texts:
            tokenizer = tokenizer_in(folder if (folder / "tokenizer_config.json").exists() else base)
            return text_predictor(name, network, tokenizer, **described)
        if numbers:
            return module_predictor(name, network, numbers, **described)
        own = folder if (folder / "preprocessor_config.json").exists() else base
        return image_predictor(name, network, own, **described)


def _timm_classifier(folder: Path) -> nn.Module:
    check_installed("timm", "A timm model", "pretrained")
    import timm

    return timm.create_model(f"local-dir:{folder}", pretrained=True)


def _classifier(folder: Path, reads_texts: bool, replaced: tuple[str, ...] = (), **options: Any) -> Any:
    """`replaced` are the modules whose weights an adapter brings."""
    from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

    kind = AutoModelForSequenceClassification if reads_texts else AutoModelForImageClassification
    network, lacking = from_transformers(kind, folder, **options)
    if needed := [key for key in lacking if not key.endswith(replaced)]:
        raise ValueError(f"its weights lack {needed[0]}, so it is no trained classifier")
    return network


def _adapted(folder: Path, reads_texts: bool) -> tuple[Any, Path]:
    """The base model with the adapter merged in, and the base model's folder."""
    check_installed("peft", "A PEFT adapter", "pretrained")
    from peft import PeftConfig, PeftModel

    settings = json.loads((folder / _ADAPTER).read_bytes())
    base = source_of("hf", "@".join(filter(None, (settings["base_model_name_or_path"], settings.get("revision")))))
    with safe_open(folder / "adapter_model.safetensors", "pt") as file:
        keys = file.keys()
        shapes = {key.removeprefix("base_model.model."): file.get_slice(key).get_shape() for key in keys}
    heads = [shape[0] for key, shape in shapes.items() if key in _HEADS]
    options = {"num_labels": heads[0], "ignore_mismatched_sizes": True} if heads else {}
    network = _classifier(base.folder, reads_texts, tuple(shapes), **options)
    config = PeftConfig.from_pretrained(str(folder))
    if config.peft_type == "XLORA" or getattr(config, "megatron_config", None):
        raise ValueError("its kind of adapter names further code or files to load")
    adapted = PeftModel.from_pretrained(network, str(folder), config=config)
    return adapted if config.is_prompt_learning else adapted.merge_and_unload(), base.folder
