"""python -m experiments.benchmarks [NAME]...

Prints each comparison, and keeps it in experiments/results/benchmarks. Run it on a quiet machine.
"""

import importlib
import json
import platform
import re
from pathlib import Path

import click
import torch
from threadpoolctl import threadpool_limits

NAMES = (
    "crafting",
    "training",
    "resnet",
    "stacks",
    "imdb",
    "certificates",
    "auto",
    "seal",
    "audit",
    "gate",
    "features",
    "waits",
    "large",
    "scaling",
    "gpu",
    "gpu_tables",
)
RESULTS = Path(__file__).parents[1] / "results" / "benchmarks"


def hardware(threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{named[1] if named else platform.processor()}, {threads} thread(s){gpu}, torch {torch.__version__}"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, type=click.Choice(NAMES))
@click.option("--threads", default=1, show_default=True)
def main(names: tuple[str, ...], threads: int) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in names:
        benchmark, rows = importlib.import_module(f"experiments.benchmarks.{name}"), []
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            for row in benchmark.run():
                print(f"{row.work}: {row.seconds:.4g} s; {row.peer}: {row.peer_seconds:.4g} s. {row.note}", flush=True)
                rows.append(row._asdict())
        (RESULTS / f"{name}.json").write_text(
            json.dumps({"hardware": hardware(threads), "rows": rows}, indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
