"""Li and Ditzler's first benchmark, with their model, training and strengths."""

from dataclasses import replace

from art_cl.data.benchmark import MNIST, Benchmark, of_grey_bytes, part_settings

_PAPERS_STEPS = {"gradient-matching": {"max_iter": 240}}  # fewer understate the damage (docs/methods/attacks.md)

BENCHMARK = Benchmark(
    "MNIST, Fashion-MNIST and KMNIST",
    ("mnist", "fashion-mnist", "kmnist"),
    lambda *downloads: of_grey_bytes(downloads),
    replace(
        MNIST,
        parts=part_settings(width=1000, si=5, ewc=5000, online_ewc=5000),
        against={"ewc": _PAPERS_STEPS, "online-ewc": _PAPERS_STEPS},
    ),
)
