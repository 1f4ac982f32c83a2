"""`art-cl gate` on files that other libraries wrote. Each accuracy is checked against that library's own."""

import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from art_cl.predictors.exported import Program
from helpers import MODELS, customers, reviews, rows, save_text_classifier, table_pipeline, trained, write_images

NET = (
    "from torch import nn\ndef build(shape, classes):\n    return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))\n"
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def judged(cli):
    def run(before, after, old, *flags):
        status, out, err = cli("gate", "--before", before, "--after", after, "--old", old, "--json", *flags)
        assert status in (0, 3), err
        return json.loads(out)

    return run


@pytest.fixture
def refusal(cli):
    def run(before, after, old, *flags):
        status, out, err = cli("gate", "--before", before, "--after", after, "--old", old, *flags)
        assert (status, out) == (2, "")
        return err.splitlines()[-1]

    return run


@pytest.fixture
def pictures(digits):
    """A folder of test images; and those images, as a model gets them."""
    x, y = digits.tasks[0].test.xy
    write_images(Path("test"), x, y)
    return torch.tensor(np.rint(255 * x) / 255), y


@pytest.fixture
def linear(digits):
    return trained(nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), *digits.tasks[0].train.xy).eval()


@pytest.fixture
def table():
    x, y = customers(3000)
    x[1000:].assign(label=y[1000:]).to_csv("test.csv", index=False)
    return table_pipeline().fit(x[:1000], y[:1000]), x[1000:], y[1000:]


def write_loader(model):
    Path("model.pkl").write_bytes(pickle.dumps(model))
    Path("load.py").write_text("import pickle\ndef load():\n    return pickle.load(open('model.pkl', 'rb'))\n")


def test_weights_exports_and_a_function_of_one_model_agree(pictures, linear, judged):
    x, y = pictures
    Path("net.py").write_text(NET)
    torch.save({"state_dict": {f"model.{key}": one for key, one in linear.state_dict().items()}}, "last.ckpt")
    torch.export.save(
        torch.export.export(linear, (x[:2],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)), "free.pt2"
    )
    torch.export.save(torch.export.export(linear, (x[:7],)), "fixed.pt2")
    torch.onnx.export(linear, (x[:3],), "fixed.onnx", verbose=False)
    np.savez("own.npz", *(weight.detach() for weight in linear.parameters()))
    Path("own.py").write_text(
        "import numpy as np\nw, b = np.load('own.npz').values()\n"
        "def predict(images):\n    return np.stack(images).reshape(-1, 64) / 255 @ w.T + b\n"
    )
    accuracy = np.mean(linear(x).argmax(1).numpy() == y)
    for other in ("free.pt2", "fixed.pt2", "fixed.onnx", "own.py:predict"):
        result = judged("last.ckpt", other, "test", "--model", "net.py:build")
        assert (result["old_accuracy"], result["negative_flips"]) == ({"before": accuracy, "after": accuracy}, 0)


def test_a_checkpoint_with_more_classes_is_built_with_those(pictures, linear, judged):
    Path("net.py").write_text(NET)
    torch.save({key: one[:8] for key, one in linear.state_dict().items()}, "before.pt")
    torch.save(linear.state_dict(), "after.pt")
    result = judged("before.pt", "after.pt", "test", "--model", "net.py:build")
    assert [one["name"] for one in result["new_classes"]] == ["8", "9"]
    assert result["tasks"][0]["rows"] == np.sum(pictures[1] < 8)


@pytest.mark.parametrize("name", ["cnn", "residual", "attention"])
def test_an_exported_program_computes_what_its_module_does(name):
    module, x = MODELS[name]().eval(), rows(5)[0]
    any_batch = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(module, (torch.tensor(x[:2]),), dynamic_shapes=any_batch)
    for form in (program, program.run_decompositions()):
        torch.export.save(form, "model.pt2")
        torch.testing.assert_close(Program(Path("model.pt2"), torch.device("cpu"))(x), module(torch.tensor(x)))


class Planted:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def rewrite_archive(change):
    with zipfile.ZipFile("model.pt2") as old, zipfile.ZipFile("changed.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))


def test_no_file_runs_code(pictures, linear, judged, refusal):
    torch.export.save(torch.export.export(linear, (pictures[0][:2],)), "model.pt2")
    rewrite_archive(lambda name, content: pickle.dumps(Planted()) if "sample_inputs" in name else content)
    assert judged("model.pt2", "changed.pt2", "test")["negative_flips"] == 0
    rewrite_archive(lambda _, content: content.replace(b'"use_pickle": false', b'"use_pickle": true'))
    assert "pickles are never loaded" in refusal("model.pt2", "changed.pt2", "test")
    rewrite_archive(lambda _, content: content.replace(b"torch.ops.aten.linear.default", b"torch.os.system"))
    assert "none of ATen's operators" in refusal("model.pt2", "changed.pt2", "test")
    Path("model.pkl").write_bytes(pickle.dumps(Planted()))
    assert "is a pickle" in refusal("model.pt2", "model.pkl", "test")
    assert not Path("ran").exists()


def test_timm_and_transformers_folders_use_their_own_processors(judged):
    import timm
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    rng, y, names = np.random.default_rng(0), np.arange(120) % 2, ["red", "blue"]
    images = [
        Image.fromarray(rng.integers([255 - 90 * one, 200, 165 + 90 * one], size=(30 + 9 * one, 40, 3), dtype=np.uint8))
        for one in y
    ]
    for number, image in enumerate(images):
        Path("test", names[y[number]]).mkdir(parents=True, exist_ok=True)
        image.save(f"test/{names[y[number]]}/{number}.png")
    resnet = timm.create_model("test_resnet", num_classes=2, pretrained_cfg_overlay={"input_size": (3, 32, 32)})
    pixels = torch.stack(list(map(timm.data.create_transform(**timm.data.resolve_model_data_config(resnet)), images)))
    right = trained(resnet, pixels.numpy(), y, steps=25).eval()(pixels).argmax(1).numpy() == y
    timm.models.save_for_hf(resnet, "timm", {"label_names": names}, safe_serialization=True)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    vit = ViTForImageClassification(ViTConfig(image_size=16, patch_size=8, **sizes, id2label={0: "blue", 1: "red"}))
    processor = ViTImageProcessor(size={"height": 16, "width": 16})
    vit_right = vit.eval()(**processor(images, return_tensors="pt")).logits.argmax(1).numpy() == 1 - y
    vit.save_pretrained("vit")
    processor.save_pretrained("vit")
    assert judged("timm", "vit", "test")["old_accuracy"] == {"before": right.mean(), "after": vit_right.mean()}


def test_text_classifiers_with_their_own_label_orders_and_an_adapter(judged, refusal):
    from peft import LoraConfig, get_peft_model

    texts, y = reviews(500)
    pd.DataFrame({"id": range(500), "Text": texts, "site": y, "label": y}).to_csv("test.csv", index=False)
    model, tokenizer = save_text_classifier("v1")
    save_text_classifier("reversed", ("pos", "neg"))
    result = judged("v1", "reversed", "test.csv", "--slice", "site")
    assert min(result["old_accuracy"].values()) > 0.95
    model.name_or_path = str(Path("v1").resolve())
    adapted = get_peft_model(
        model, LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False, lora_alpha=900)
    ).eval()
    adapted.save_pretrained("lora")
    right = adapted(**tokenizer(list(texts), padding=True, return_tensors="pt")).logits.argmax(1).numpy() == y
    assert judged("v1", "lora", "test.csv", "--columns", "text")["old_accuracy"]["after"] == right.mean() < 0.95
    assert "give --columns" in refusal("v1", "lora", "test.csv")
    Path("v1/tokenizer_config.json").unlink()
    assert "has no tokenizer" in refusal("v1", "reversed", "test.csv", "--columns", "text")
    model.bert.save_pretrained("headless")
    assert "no trained classifier" in refusal("reversed", "headless", "test.csv", "--columns", "text")


SAVED = {
    "test.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path, na_rep="NA"),
    "european.csv": lambda frame, path: frame.rename(columns=str.upper).to_csv(path, sep=";", decimal=",", index=False),
    "titled.csv": lambda frame, path: Path(path).write_text("Customers\n\n" + frame.to_csv(index=False) + "\n\n"),
    "spaced.csv": lambda frame, path: Path(path).write_text(frame.to_csv(index=False).replace(",", ", ")),
    "test.parquet": lambda frame, path: frame.astype({"country": "category"}).to_parquet(path),
    "test.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reaches_a_pipeline_as_pandas_would_give_it(name, table, judged):
    model, x, y = table
    write_loader(model)
    SAVED[name](x.assign(label=y), name)
    result = judged("load.py:load", "load.py:load", name, "--slice", "country", "--slice", "plan")
    assert result["old_accuracy"]["before"] == model.score(x, y)
    sizes = {group["name"]: group["samples"] for group in result["groups"]}
    assert (sizes["country=LU"], sizes.get("plan=(empty)") or sizes["plan=NA"]) == (
        np.sum(x.country == "LU"),
        x.plan.isna().sum(),
    )


def test_spaces_in_a_category_reach_the_model(table, judged):
    _, x, y = table
    x = x.assign(plan=" " + x.plan)
    write_loader(model := table_pipeline().fit(x, y))
    x.assign(label=y).to_csv("test.csv", index=False)
    assert judged("load.py:load", "load.py:load", "test.csv")["old_accuracy"]["before"] == model.score(x, y)


def test_a_cell_that_makes_a_column_text_is_named(table, refusal):
    model, x, y = table
    write_loader(model)
    x.assign(label=y, spend=x.spend.astype(object).mask(x.index == 1500, "#VALUE!")).to_csv("test.csv", index=False)
    assert "the column 'spend' is text, as it holds '#VALUE!'" in refusal("load.py:load", "load.py:load", "test.csv")


def test_an_onnx_pipeline_gets_each_column(table, judged):
    from skl2onnx import to_onnx

    _, x, y = table
    x = x.assign(plan=x.plan.fillna("")).astype(
        {"age": "float32", "spend": "float32", "score": "float32", "plan": object, "country": object}
    )
    model = table_pipeline().fit(x, y)
    Path("model.onnx").write_bytes(to_onnx(model, x[:1]).SerializeToString())
    assert judged("model.onnx", "model.onnx", "test.csv")["old_accuracy"]["after"] == pytest.approx(
        model.score(x, y), abs=1e-3
    )


def test_stored_predictions_in_any_usual_table(table, judged, refusal):
    model, x, y = table
    answers, chances = model.predict(x), model.predict_proba(x)
    x.assign(id=[f"c{row}" for row in x.index], label=y, old=answers).to_csv("test.csv", index=False)
    pd.DataFrame({"Prediction": answers}).to_csv("one.csv", index=False)
    pd.DataFrame({"id": [f"c{row}" for row in x.index], "y_pred": answers})[::-1].to_csv("by_id.csv", index=False)
    pd.DataFrame(chances[:, ::-1], columns=["p_stays", "p_leaves"]).to_parquet("scores.parquet")
    pd.DataFrame({"probability": chances[:, 1]}).to_csv("single.csv", sep=";", decimal=",")
    np.save("scores.npy", chances)
    for other in ("one.csv", "by_id.csv", "scores.parquet", "single.csv", "scores.npy"):
        result = judged("test.csv:old", other, "test.csv")
        assert result["old_accuracy"] == dict.fromkeys(("before", "after"), model.score(x, y)), other
    assert "no column called 'prediction'" in refusal("one.csv", "test.csv", "test.csv")
    pd.DataFrame({"prediction": answers[1:]}).to_csv("short.csv", index=False)
    assert "1,999 predictions, but there are 2,000" in refusal("one.csv", "short.csv", "test.csv")


def test_images_get_slices_and_predictions_by_their_file_names(pictures, judged, refusal):
    files = sorted(Path("test").glob("*/*.png"))
    listed = pd.DataFrame(
        {"file_name": [file.name for file in files], "prediction": [file.parent.name for file in files]}
    )
    listed["camera"] = np.where(listed.index % 10, "A", "B")
    listed.sample(frac=1, random_state=0).to_csv("test/metadata.csv", index=False)
    listed.assign(prediction=listed.prediction.mask(listed.camera == "B", "0")).to_csv("after.csv", index=False)
    result = judged("test/metadata.csv", "after.csv", "test", "--slice", "camera", "--tolerance", "50")
    assert [group["name"] for group in result["groups"] if group["status"] == "failed"] == ["camera=B"]
    assert Path(result["flipped"][0]["sample"]).exists()
    listed[1:].to_csv("after.csv", index=False)
    assert "has no rows for test/0/" in refusal("test/metadata.csv", "after.csv", "test")


def test_stored_predictions_need_no_torch(table):
    pd.DataFrame({"prediction": table[2]}).to_csv("p.csv", index=False)
    arguments = ["gate", "--before=p.csv", "--after=p.csv", "--old=test.csv", "--junit=j.xml", "--markdown=m.md"]
    code = f"import sys; from art_cl.cli.main import main; sys.exit(main({arguments}) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0


def test_summaries_and_the_page_keep_users_text_as_text(cli, refusal):
    hostile, y = "<b>@all|[x](http://e.org)\x01", np.arange(4000) % 2
    site = np.where(np.arange(4000) < 50, hostile, np.where(np.arange(4000) < 55, "tiny", "usual"))
    pd.DataFrame({"site": site, "label": y, "a": y, "b": np.where(site == hostile, 1 - y, y)}).to_csv(
        "t.csv", index=False
    )
    flags = "--before=t.csv:a", "--after=t.csv:b", "--old=t.csv", "--slice=site", "--junit=j.xml", "--markdown=m.md"
    assert (cli("gate", *flags)[0], cli("gate", *flags, "--out=out")[0]) == (3, 3)
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["7", "1", "2"]
    assert suite.find("testcase[failure]").get("name").startswith("site=<b>@all")
    summary, page = Path("m.md").read_text("utf-8"), Path("out/report.html").read_text("utf-8")
    assert not any(markup in summary for markup in ("<b>", "@all", "[x](", "http://"))
    assert "<b>" not in page
    assert page.index("Reject:") < page.index("Points lost by") < page.index("12 of the 50 samples")
    Path("m.md").write_text("my notes")
    assert "is no summary of art-cl's" in refusal("t.csv:a", "t.csv:b", "t.csv", "--markdown=m.md")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nothing.pt", "test.csv:plan", "test.csv"), "nothing.pt does not exist"),
        (("w.pt", "w.pt", "test.csv"), "give its factory with --model"),
        (("w.pt", "w.pt", "test.csv", "--model=mlp"), "cannot take the text in 'plan', 'country'"),
        (("w.pt2", "w.pt2", "test.csv", "--columns=age"), "cannot be read as a file of torch.export.save"),
        (("w.onnx", "w.onnx", "test.csv"), "cannot be read as an ONNX model"),
        (("w.py", "w.py", "test.csv"), "as in w.py:predict"),
        (("w.py:gone", "w.py", "test.csv"), "The earlier model cannot be loaded"),
        (("test.csv:label", "test.csv:label", "test.csv", "--slice=city"), "no columns called 'city'"),
        (("test.csv:label", "test.csv:label", "test.csv", "--image-size=8"), "--image-size has no effect"),
        (("test.csv:label", "test.csv:label", "gone.csv"), "gone.csv does not exist"),
    ],
)
def test_bad_input_gets_one_sentence(arguments, message, table, refusal):
    for name in ("w.pt", "w.pt2", "w.onnx", "w.py"):
        Path(name).write_text("0")
    assert message in refusal(*arguments)
