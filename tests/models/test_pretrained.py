"""Tiny backbones with random weights stand in for the hub's, which tests cannot reach."""

import copy
import json
import os
import pickle
import shutil
import stat

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from art_cl import AttackSpec, CertifySpec, SealSpec, run_attack, run_certify, run_study
from art_cl.components import Component
from art_cl.defences import CertifiedClassifier
from art_cl.errors import InputError
from art_cl.models import feature_store, hf, pretrained, timm
from art_cl.models.hubs import source_of
from art_cl.models.image_processing import ImageProcessing
from art_cl.models.text_encoders import embedded
from helpers import InProcess

transformers = pytest.importorskip("transformers")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", *map(str, range(100))]
OWN_WAYS = ("CLIP", "ConvNext", "MobileViT", "EfficientNet", "Levit")
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Vision")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[32], depths=[1])
    transformers.ResNetModel(config).save_pretrained(folder)
    usual = {"size": {"shortest_edge": 16}, "resample": 2, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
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
    """The number of samples that have gone through a backbone, with nothing stored at first."""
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
        assert str(Component.of("model", text)) == AttackSpec(model=text).model == text


def test_it_resizes_and_normalises_inside_and_can_be_differentiated(vision):
    x = torch.rand(11, 1, 8, 6, requires_grad=True)
    network = transformers.ResNetModel.from_pretrained(vision).eval()
    resized = torch.nn.functional.interpolate(x, (24, 18), mode="bilinear", antialias=True)[:, :, 4:20, 1:17]
    mean, spread = torch.tensor([[0.4, 0.5, 0.6], [0.2, 0.3, 0.4]])[..., None, None]
    expected = network((resized - mean) / spread).pooler_output.flatten(1)
    for frozen in (True, False):
        backbone = hf((1, 8, 6), 10, str(vision), frozen)[0]
        torch.testing.assert_close(backbone(x.detach()), expected, atol=1e-4, rtol=1e-4)
        slopes = (torch.autograd.grad(one.sum(), x, retain_graph=True)[0] for one in (backbone(x), expected))
        torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-3)
        assert bool(list(backbone.parameters())) != frozen


PROCESSORS = {
    "plain": lambda: transformers.ViTImageProcessor(size={"height": 32, "width": 32}),
    "raw": lambda: transformers.ViTImageProcessor(do_normalize=False, do_rescale=False, resample=3),
    "unresized": lambda: transformers.ViTImageProcessor(do_resize=False),
    "cropped": lambda: transformers.BitImageProcessor(size={"shortest_edge": 37}, crop_size=32),
    "uncropped": lambda: transformers.BitImageProcessor(size={"shortest_edge": 37}, do_center_crop=False),
    **{name: lambda name=name: getattr(transformers, f"{name}ImageProcessor")() for name in OWN_WAYS},
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_images_are_prepared_as_the_processor_itself_does(name):
    processor, image = PROCESSORS[name](), np.random.randint(256, size=(20, 31, 3), dtype=np.uint8)
    expected = processor(Image.fromarray(image), return_tensors="pt")["pixel_values"].float()
    found = ImageProcessing.of_transformers(processor)(torch.tensor(image).permute(2, 0, 1)[None] / 255)
    torch.testing.assert_close(found, expected, rtol=0, atol=0.01 * float(expected.max() - expected.min()))


def test_a_processor_with_steps_of_its_own_is_refused():
    class Mirroring(transformers.ViTImageProcessor):
        def __call__(self, image, **options):
            return super().__call__(image.transpose(0), **options)

    with pytest.raises(ValueError, match="does more than"):
        ImageProcessing.of_transformers(Mirroring())


@pytest.mark.parametrize("kind", ["CLIP", "Siglip", "ViTMAE"])
def test_two_towers_and_masked_autoencoders_give_repeatable_features(kind, tmp_path):
    tower = {"image_size": 32, "patch_size": 8, **SMALL}
    settings = tower if kind == "ViTMAE" else {"text_config": SMALL, "vision_config": tower}
    getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**settings)).save_pretrained(tmp_path)
    PROCESSORS["plain"]().save_pretrained(tmp_path)
    backbone, x = hf((3, 8, 8), 2, str(tmp_path), frozen=False)[0], torch.rand(3, 3, 8, 8)
    assert backbone(x).shape == (3, 32)
    assert torch.equal(backbone(x), backbone(x))


def test_a_backbone_that_is_saved_again_is_another_one(vision, tmp_path):
    folder, x = shutil.copytree(vision, tmp_path / "backbone"), torch.rand(2, 1, 8, 8)
    first = hf((1, 8, 8), 10, str(folder))[0]
    features, sent = first(x), pickle.dumps(first)
    transformers.ResNetModel(transformers.ResNetConfig.from_pretrained(folder)).save_pretrained(folder)
    assert not torch.allclose(hf((1, 8, 8), 10, str(folder))[0](x), features)
    assert torch.equal(copy.deepcopy(first)(x), features)
    with pytest.raises(InputError, match="have changed"):
        pickle.loads(sent)


def test_a_revision_can_be_pinned(vision, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, revision, **_: asked.append((name, revision)) or vision
    )
    Component.of("model", "hf:Owner/Name@Abc123").build_model((1, 8, 8), 2)
    assert asked == [("Owner/Name", "Abc123")]


def test_a_head_of_format_1_keeps_the_images_that_it_was_fitted_on(vision):
    model, x = hf((1, 8, 6), 10, str(vision)), torch.rand(3, 1, 8, 6)
    model.load_state_dict({key: one for key, one in model.state_dict().items() if key.startswith("1.")})
    stretched = torch.nn.functional.interpolate(x, (16, 16), mode="bicubic", antialias=True)
    mean, spread = torch.tensor([[0.4, 0.5, 0.6], [0.2, 0.3, 0.4]])[..., None, None]
    expected = transformers.ResNetModel.from_pretrained(vision)((stretched - mean) / spread).pooler_output
    saved_again = hf((1, 8, 6), 10, str(vision))
    saved_again.load_state_dict(model.state_dict())
    torch.testing.assert_close(saved_again[0](x), expected.flatten(1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("lost", "message"), [("weights", "its weights lack"), ("words", "no vocabulary")])
def test_a_sentence_encoder_that_would_be_made_up_is_refused(sentences, tmp_path, lost, message):
    folder = shutil.copytree(sentences, tmp_path / "encoder")
    if lost == "weights":
        weights = load_file(sentences / "model.safetensors")
        save_file({key: one for key, one in weights.items() if "query" not in key}, folder / "model.safetensors")
    else:
        (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=message):
        embedded(source_of("hf", str(folder)), ["good"], torch.device("cpu"))


def test_e5_gets_its_prefix(sentences, tmp_path):
    e5, cpu = source_of("hf", str(shutil.copytree(sentences, tmp_path / "e5-small-v2"))), torch.device("cpu")
    plain = embedded(source_of("hf", str(sentences)), ["query: good", "good"], cpu)
    assert [np.allclose(embedded(e5, ["good"], cpu), one) for one in plain] == [True, False]


def test_a_timm_folder(tmp_path):
    import timm as library

    library.models._hub.save_for_hf(library.create_model("test_resnet"), tmp_path, safe_serialization=True)
    assert timm((3, 8, 8), 4, str(tmp_path))(torch.rand(2, 3, 8, 8)).shape == (2, 4)


def test_a_study_shows_its_features_progress_and_skips_them_once_done(vision, tmp_path, monkeypatch):
    monkeypatch.setattr("art_cl.studies.study._workers", lambda *_: InProcess())
    spec = AttackSpec(model=f"hf:{vision}", attack="none", learner="prototypes", train_rows=50, test_rows=20)
    for reports in (6, 0):  # three tasks of two parts
        said = []
        run_study([spec], tmp_path / "study", jobs=1, progress=lambda text, _, said=said: said.append(text))
        assert said.count("Computing features") == reports


def test_features_are_computed_once_and_then_only_for_changed_samples(vision, computed, tmp_path):
    spec = AttackSpec(model=f"hf:{vision}", attack="none", learner="ewc", epochs=2, train_rows=50, test_rows=20)
    first = run_attack(spec)
    assert 3 * 70 <= sum(computed) <= 3 * 70 + 1
    feature_store.store_of.cache_clear()  # as in a new process
    computed.clear()
    assert run_attack(spec) == first
    assert sum(computed) == 1  # the sample that shows the width
    run_attack(AttackSpec(**spec.values | {"attack": "noise", "ratio": 0.2}))
    assert sum(computed) == 1 + 2 * 10
    assert os.name != "posix" or stat.S_IMODE((tmp_path / "features").stat().st_mode) == 0o700


@pytest.mark.parametrize("damaged", ["all", "a block"])
def test_a_damaged_store_changes_no_figure_and_is_mended(vision, computed, tmp_path, damaged):
    (tmp_path / "features").mkdir(mode=0o755)
    backbone, x = hf((1, 8, 8), 10, str(vision))[0], np.random.rand(5, 1, 8, 8).astype(np.float32)
    expected = backbone.features(x, torch.device("cpu"))
    (file,) = (tmp_path / "features").iterdir()
    assert os.name != "posix" or stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_bytes(b"damaged" if damaged == "all" else file.read_bytes().replace(expected[2].tobytes(), bytes(128)))
    for recomputed in (5 if damaged == "all" else 1, 0):
        feature_store.store_of.cache_clear()
        computed.clear()
        np.testing.assert_allclose(backbone.features(x, torch.device("cpu")), expected, atol=1e-6)
        assert sum(computed) == recomputed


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
    spec = CertifySpec(
        source=str(write_texts(tmp_path / "task1.csv")), model=f"hf:{sentences}", map_steps=60, budget=0.01
    )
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
    run_certify(CertifySpec(source="digits17", target="none", model=f"hf:{vision}", budget=0.01), out=tmp_path)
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
    (tmp_path / "model.safetensors").write_bytes((vision / "model.safetensors").read_bytes())
    with pytest.raises(InputError, match="cannot be loaded"):
        hf((1, 8, 8), 10, str(tmp_path))
    assert not (tmp_path / "ran").exists()
