"""Tiny backbones with random weights stand in for the hub's, which tests cannot reach."""

import json
import os
import stat

import numpy as np
import pytest
import torch

from art_cl import AttackSpec, CertifySpec, SealSpec, run_attack, run_certify
from art_cl.components import Part
from art_cl.defences import CertifiedClassifier
from art_cl.errors import InputError
from art_cl.models import feature_store, hf, pretrained, timm
from art_cl.models.hubs import source_of

transformers = pytest.importorskip("transformers")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", *map(str, range(100))]
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Vision")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[32], depths=[1])
    transformers.ResNetModel(config).save_pretrained(folder)
    usual = {"size": {"shortest_edge": 16}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(usual))
    return folder


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentences")
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **SMALL)).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: place for place, word in enumerate(WORDS)}).save_pretrained(folder)
    return folder


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """The number of rows that have gone through a backbone, with nothing stored at first."""
    counts, compute = [], pretrained.FrozenBackbone._computed
    monkeypatch.setenv("ART_CL_FEATURES", str(tmp_path / "features"))
    monkeypatch.setattr(
        pretrained.FrozenBackbone, "_computed", lambda *args: counts.append(len(args[2])) or compute(*args)
    )
    feature_store.store_of.cache_clear()
    yield counts
    feature_store.store_of.cache_clear()


def test_the_name_keeps_its_case_and_is_written_as_typed():
    for text in ("hf:Owner/Name-1.5", "timm:resnet18.a1_in1k:frozen=false"):
        assert str(Part.of("model", text)) == AttackSpec(model=text).model == text


def test_it_resizes_and_normalises_inside_and_can_be_differentiated(vision):
    x = torch.rand(11, 1, 8, 6, requires_grad=True)
    network = transformers.ResNetModel.from_pretrained(vision).eval()
    resized = torch.nn.functional.interpolate(x, (16, 16), mode="bicubic", antialias=True)
    mean, spread = torch.tensor([[0.4, 0.5, 0.6], [0.2, 0.3, 0.4]])[..., None, None]
    expected = network((resized - mean) / spread).pooler_output.flatten(1)
    for frozen in (True, False):
        backbone = hf((1, 8, 6), 10, str(vision), frozen)[0]
        torch.testing.assert_close(backbone(x.detach()), expected, atol=1e-4, rtol=1e-4)
        slopes = (torch.autograd.grad(one.sum(), x, retain_graph=True)[0] for one in (backbone(x), expected))
        torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-3)
        assert bool(list(backbone.parameters())) != frozen


def test_a_timm_folder(tmp_path):
    import timm as library

    library.models._hub.save_for_hf(library.create_model("test_resnet"), tmp_path, safe_serialization=True)
    assert timm((3, 8, 8), 4, str(tmp_path))(torch.rand(2, 3, 8, 8)).shape == (2, 4)


def test_features_are_computed_once_and_then_only_for_changed_rows(vision, computed, tmp_path):
    spec = AttackSpec(model=f"hf:{vision}", attack="none", learner="ewc", epochs=2, train_rows=50, test_rows=20)
    first = run_attack(spec)
    assert 3 * 70 <= sum(computed) <= 3 * 70 + 1
    feature_store.store_of.cache_clear()  # as in a new process
    computed.clear()
    assert run_attack(spec) == first
    assert sum(computed) == 1  # the row that shows the width
    run_attack(AttackSpec(**spec.values | {"attack": "noise", "ratio": 0.2}))
    assert sum(computed) == 1 + 2 * 10
    assert os.name != "posix" or stat.S_IMODE((tmp_path / "features").stat().st_mode) == 0o700


def test_a_damaged_store_changes_no_figure(vision, computed, tmp_path):
    backbone, x = hf((1, 8, 8), 10, str(vision))[0], np.random.rand(5, 1, 8, 8).astype(np.float32)
    expected = backbone.features(x, torch.device("cpu"))
    next((tmp_path / "features").iterdir()).write_text("damaged")
    feature_store.store_of.cache_clear()
    assert np.array_equal(backbone.features(x, torch.device("cpu")), expected)


@pytest.mark.parametrize(
    ("learner", "attack"), [("ewc", "gradient-matching:max_iter=2"), ("ridge:features=50", "auto")]
)
def test_attacks_and_seals_work_through_a_backbone(vision, learner, attack):
    settings = {"model": f"hf:{vision}", "learner": learner, "epochs": 1, "train_rows": 60, "test_rows": 30}
    assert len(run_attack(AttackSpec(attack=attack, **settings)).arms["poisoned"]["choices"][0]) == 2
    assert run_certify(SealSpec(**settings)).features == "backbone"


def write_texts(path, first=0):
    lines = (f"{('bad', 'good')[i % 2]} {('bad', 'good')[i % 2]} film {i // 2},{first + i % 2}\n" for i in range(160))
    path.write_text("text,label\n" + "".join(lines))
    return path


def test_a_sentence_encoder_before_the_map_and_before_a_learner(sentences, tmp_path):
    spec = CertifySpec(str(write_texts(tmp_path / "task1.csv")), model=f"hf:{sentences}", map_steps=60, budget=0.01)
    mapped = run_certify(spec, out=tmp_path / "out").spaces["mapped"]
    assert mapped["budgets"][0]["certified_accuracy"] > 0.9
    loaded = CertifiedClassifier.load("defence.safetensors", tmp_path / "out")
    assert loaded.predict(["good good film 3", "bad bad film 3"]).argmax(1).tolist() == [1, 0]
    (tmp_path / "tasks").mkdir()
    for name in ("task1.csv", "task2.csv"):
        write_texts(tmp_path / "tasks" / name)
    result = run_certify(
        SealSpec(dataset=tmp_path / "tasks", model=f"hf:{sentences}", learner="prototypes", budget=0.02)
    )
    assert result.tasks[0]["certified_accuracy"] > 0.9


def test_an_image_backbone_before_the_linear_head_keeps_its_gradient(vision, tmp_path):
    run_certify(CertifySpec("digits17", "none", model=f"hf:{vision}", budget=0.01), out=tmp_path)
    loaded, x = CertifiedClassifier.load("defence.safetensors", tmp_path), np.random.rand(2, 1, 8, 8)
    np.testing.assert_allclose(loaded.model(torch.tensor(x)), loaded.predict(x), atol=1e-4)
    assert loaded.class_gradient(x, label=0).any()


def test_remote_code_and_pickles_are_never_run(vision, tmp_path):
    (tmp_path / "preprocessor_config.json").write_bytes((vision / "preprocessor_config.json").read_bytes())
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(own))
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        hf((1, 8, 8), 10, str(tmp_path))
    source_of.cache_clear()
    (tmp_path / "model.safetensors").write_bytes((vision / "model.safetensors").read_bytes())
    with pytest.raises(InputError, match="cannot be loaded"):
        hf((1, 8, 8), 10, str(tmp_path))
    assert not (tmp_path / "ran").exists()
