"""Studies, benchmarks, and the results that the docs quote."""
