"""Which software computed a figure."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGES = (
    *("art-cl", "adversarial-robustness-toolbox", "torch", "numpy", "scipy"),
    *("scikit-learn", "numba", "cvxpy", "continuum"),
)
_COMPUTE_NOTHING = ("cli", "reports")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


@cache
def code_fingerprint() -> str:
    """Of art-cl's own source, which in a clone changes while the version stays."""
    package = Path(__file__).parents[1]
    files = (file for file in package.rglob("*.py") if file.relative_to(package).parts[0] not in _COMPUTE_NOTHING)
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()
