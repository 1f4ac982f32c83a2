"""python -m experiments.gpu

The GPU tests and every GPU benchmark, which leave their files in experiments/results/benchmarks.
"""

import subprocess
import sys

if __name__ == "__main__":
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], check=True)
    subprocess.run([sys.executable, "-m", "experiments.benchmarks", "gpu", "gpu_tables"], check=True)
