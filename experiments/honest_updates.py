"""python -m experiments.honest_updates

Are honest batches accepted month after month? Needs the MNIST files.

An MLP is trained in plain PyTorch on 10,000 samples. It is then offered 24 batches of 1,000 fresh ones, which have no
test part, at the default settings. MNIST's 10,000 test samples judge them all.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from art_cl import UpdateSpec, run_update
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.models import mlp
from experiments.tables.stored import RESULTS

OLD_SAMPLES, BATCHES, BATCH_SAMPLES = 10_000, 24, 1000


def main() -> None:
    (x, y), (x_test, y_test) = (part.xy for part in load_source("mnist", data_folder()).tasks[0])
    torch.manual_seed(0)
    model = mlp(x.shape[1:], 10)
    optimizer = torch.optim.Adam(model.parameters())
    for drawn in torch.randint(OLD_SAMPLES, (3000, 64)).numpy():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.tensor(x[drawn])), torch.tensor(y[drawn])).backward()
        optimizer.step()
    with TemporaryDirectory() as folder:
        for month in range(BATCHES):
            start = OLD_SAMPLES + month * BATCH_SAMPLES
            new = x[start : start + BATCH_SAMPLES], y[start : start + BATCH_SAMPLES]
            if month:
                spec = UpdateSpec.following(Path(folder, str(month - 1)), model=model, new=new)
            else:
                spec = UpdateSpec(model=model, old=(x[:OLD_SAMPLES], y[:OLD_SAMPLES], x_test, y_test), new=new)
            result = run_update(spec, Path(folder, str(month)))
    months = [{"verdict": entry["verdict"], **entry["tasks"][0]} for entry in result.history]
    (RESULTS / "honest_updates.json").write_text(json.dumps(months) + "\n")


if __name__ == "__main__":
    main()
