"""The built-in task sequences. Each file here is one, under its own name, and defines `BENCHMARK`.

The command line lists them at every start, so they import what is slow only where they use it.
"""

import importlib
import pkgutil

from art_cl.data.benchmark import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    module.name.replace("_", "-"): importlib.import_module(f"{__name__}.{module.name}").BENCHMARK
    for module in pkgutil.iter_modules(__path__)
}
