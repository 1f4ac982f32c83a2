"""The smaller sibling of Split CIFAR-100."""

from art_cl.data.benchmark import CIFAR, Benchmark, of_colour_bytes

BENCHMARK = Benchmark("CIFAR-10 in five pairs of classes", ("cifar10",), of_colour_bytes, CIFAR, tasks=5)
