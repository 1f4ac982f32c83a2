"""Small models and data that many tests share."""

from concurrent.futures import Future

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

from art_cl.components.names import BUILT_IN
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import Combined, Network
from art_cl.models import mlp
from art_cl.runs.specs.components import learner_components

SHAPE = (1, 8, 8)
LEARNERS, ATTACKS, DEFENCES = (list(BUILT_IN[kind]) for kind in ("learner", "attack", "defence"))
BACKDOORS = ["backdoor", "art-clean-label", "sleeper-agent"]
ATTACKS = [name for name in ATTACKS if name not in BACKDOORS]
SOLVING = ["ridge", "prototypes"]
LEARNERS = [name for name in LEARNERS if name not in (*SOLVING, "knn", "kth-neighbour")]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 6, batch_first=True), nn.Linear(6, 10)

    def forward(self, x):
        return self.head(self.lstm(x[:, 0])[0][:, -1])


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.block, self.head = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True), nn.Linear(8, 10)

    def forward(self, x):
        return self.head(self.block(x[:, 0]).mean(1))


class Tangled(nn.Module):
    """Linear layers that are reused, tied, applied to several positions of a sample, or never called."""

    def __init__(self):
        super().__init__()
        self.positions, self.twice, self.tied = nn.Linear(8, 2), nn.Linear(16, 16), nn.Linear(16, 16)
        self.unused, self.head = nn.Linear(3, 3), nn.Linear(16, 10)

    def forward(self, x):
        hidden = self.positions(x.reshape(-1, 8)).reshape(len(x), 16)
        hidden = self.twice(self.twice(hidden).tanh()).tanh()
        return self.head(self.tied(hidden).relu_() @ self.tied.weight)


def convolutional():
    """With BatchNorm, dropout, an in-place activation and a frozen layer."""
    return nn.Sequential(
        *(nn.Conv2d(1, 4, 3).requires_grad_(False), nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()),
        *(nn.Dropout(0.2), nn.Linear(64, 16), nn.ReLU(inplace=True), nn.Linear(16, 10)),
    )


class Residual(nn.Module):
    """Convolutions of every shape, a frozen weight beside a free bias, and norms that have seen data."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(1, 4, (3, 2), (2, 1), (1, 2), (1, 2), bias=False), nn.BatchNorm2d(4)
        self.grouped, self.same = nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.Conv2d(4, 4, 3, padding="same")
        self.last, self.head = nn.Conv2d(4, 3, 3, stride=2), nn.Linear(12, 10)
        self.grouped.weight.requires_grad_(False)
        self.norm.running_mean.normal_(std=0.1)
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        hidden = self.norm(self.first(x)).relu_()
        hidden = (self.same(self.grouped(hidden)) + hidden).tanh()
        return self.head(self.last(hidden).relu_().flatten(1))


MODELS = {
    "mlp": lambda: mlp(SHAPE, 10, 32),
    "cnn": convolutional,
    "residual": Residual,
    "lstm": Recurrent,
    "attention": Attention,
    "tangled": Tangled,
}


def make_classifier(learner=None, model="mlp", optimizer=torch.optim.Adam, lr=3e-3, **options):
    torch.manual_seed(0)
    model = MODELS[model]() if isinstance(model, str) else model
    defaults = {
        "loss": nn.CrossEntropyLoss(),
        "input_shape": SHAPE,
        "nb_classes": 10,
        "clip_values": (0, 1),
        "device": "cpu",
    }
    return ContinualPyTorchClassifier(
        model, optimizer=optimizer(model.parameters(), lr=lr), learner=learner, **defaults | options
    )


def trained(model, x, y, steps=150):
    """In plain PyTorch."""
    optimizer, x = torch.optim.Adam(model.parameters(), 0.01), torch.tensor(x)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x.float() if x.is_floating_point() else x), torch.tensor(y)).backward()
        optimizer.step()
    return model


def learner_called(name):
    parts = [part.build() for part in learner_components(name)]
    return parts[0] if len(parts) == 1 else Combined(*parts)


def make_network(model="mlp"):
    return Network(MODELS[model]().double(), nn.CrossEntropyLoss(), 10)


def rows(count=40, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((count, *SHAPE), dtype=np.float32), np.arange(count) % 10


def tensors(count=12, seed=0):
    x, y = rows(count, seed)
    return torch.tensor(x, dtype=torch.float64), torch.tensor(y)


def arrays(task):
    return *task.train.xy, *task.test.xy


def flat_weights(classifier):
    return torch.cat([value.flatten().double().cpu() for value in classifier.model.state_dict().values()])


def accuracy(classifier, task):
    return np.mean(classifier.predict(task.test.x).argmax(1) == task.test.y)


def blobs(count, nb_classes=2, features=3, spread=0.6, seed=0):
    """Gaussian classes; the centres are the same for every count."""
    rng = np.random.default_rng(seed)
    centres, y = 2 * rng.normal(size=(nb_classes, features)), np.arange(count) % nb_classes
    return centres[y] + spread * rng.normal(size=(count, features)), y


def write_npz_tasks(folder, data, rows_each=120, change_x=lambda x: x, change_y=lambda y: y, names=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, task in zip(names or ["task1.npz", "task2.npz", "task3.npz"], data.tasks, strict=False):
        changes = zip((change_x, change_y) * 2, arrays(task), strict=True)
        values = [change(array[:rows_each]) for change, array in changes]
        with (folder / name).open("wb") as file:
            np.savez(file, **dict(zip(("x_train", "y_train", "x_test", "y_test"), values, strict=True)))
    return folder


def write_images(folder, x, y, save=lambda image, path: image.save(path.with_suffix(".png"))):
    for number, (row, label) in enumerate(zip(x, y, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        save(Image.fromarray(np.rint(255 * row[0]).astype(np.uint8)), folder / str(label) / f"image{number}")


class InProcess:
    """Stands in for the workers, which take seconds to start, and counts the jobs."""

    slots, submitted = 1, 0

    def submit(self, slot, work, shared, tasks):
        self.submitted += len(tasks)
        future = Future()
        try:
            future.set_result(work(shared, tasks))
        except Exception as error:
            future.set_exception(error)
        return future

    def recover(self, slot, error):
        return False

    def close(self):
        pass


def reviews(count, seed=0):
    """Texts in which a few words among many tell the label, 0 or 1."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    usual, telling = [f"word{number}" for number in range(60)], (["bad", "dull", "poor"], ["good", "fine", "great"])
    words = (rng.permutation([*rng.choice(usual, rng.integers(8, 16)), *rng.choice(telling[label], 2)]) for label in y)
    return np.array([" ".join(own) for own in words], dtype=object), y


def customers(count, seed=0):
    """A table with categories and gaps, and labels that depend on both."""
    rng = np.random.default_rng(seed)
    plan, spend = rng.choice(["basic", "plus", "pro"], count), rng.normal(50, 20, count).round(2)
    x = pd.DataFrame({"age": rng.integers(18, 90, count), "spend": spend, "plan": plan, "score": rng.random(count)})
    x["country"] = rng.choice(["DE", "FR", "LU"], count, p=[0.6, 0.35, 0.05])
    y = np.where(
        (spend - 50) / 10 + 2 * (plan == "pro") - (plan == "basic") + rng.normal(0, 0.5, count) > 0, "stays", "leaves"
    )
    return x.assign(spend=x.spend.mask(rng.random(count) < 0.05), plan=x.plan.mask(rng.random(count) < 0.05)), y


def table_pipeline(last=None):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), ["age", "spend", "score"]
    columns = make_column_transformer(numbers, (OneHotEncoder(handle_unknown="ignore"), ["plan", "country"]))
    return make_pipeline(columns, LogisticRegression() if last is None else last)


def save_text_classifier(folder, labels=("neg", "pos"), steps=60):
    """A tiny BERT that has learnt `reviews`, as transformers saves it."""
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    texts, y = reviews(400, seed=9)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(texts).split())), "cf"]
    tokenizer = BertTokenizer(vocab={word: place for place, word in enumerate(words)}, model_max_length=32)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    model = BertForSequenceClassification(BertConfig(vocab_size=len(words), **sizes, id2label=dict(enumerate(labels))))
    inputs, optimizer = (
        tokenizer(list(texts), padding=True, return_tensors="pt"),
        torch.optim.Adam(model.parameters(), 0.01),
    )
    for _ in range(steps):
        optimizer.zero_grad()
        model(**inputs, labels=torch.tensor(y if labels[0] < labels[1] else 1 - y)).loss.backward()
        optimizer.step()
    model.eval().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer
