"""The field's usual benchmark, for the `task` and `class` scenarios."""

from art_cl.data.benchmark import CIFAR, Benchmark, of_colour_bytes

BENCHMARK = Benchmark("CIFAR-100 in ten tasks of ten classes", ("cifar100",), of_colour_bytes, CIFAR, tasks=10)
