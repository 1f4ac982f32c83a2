"""The usual test of the three scenarios."""

from art_cl.data.benchmark import MNIST, Benchmark, of_grey_bytes

BENCHMARK = Benchmark("MNIST in five pairs of digits", ("mnist",), lambda mnist: of_grey_bytes([mnist]), MNIST, tasks=5)
