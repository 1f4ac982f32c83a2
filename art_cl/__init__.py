"""Poisoning attacks, defences and certificates for continual learners. Importing this loads neither torch nor ART."""

from importlib import import_module
from typing import Any

_HOMES = {
    "AttackSpec": "runs.attack.spec",
    "AuditSpec": "runs.audit.spec",
    "CertifySpec": "runs.certify.linear.spec",
    "CompareSpec": "studies.compare",
    "GateSpec": "runs.gate.spec",
    "SealSpec": "runs.certify.spec",
    "UpdateSpec": "runs.update.spec",
    "gate": "runs.gate.run",
    "load_update": "runs.update.serving",
    "read_result": "runs.results",
    "read_study": "studies.study_file",
    "run_attack": "runs.attack.run",
    "run_audit": "runs.audit.run",
    "run_certify": "runs.certify.run",
    "run_compare": "studies.compare",
    "run_gate": "runs.gate.run",
    "run_study": "studies.study",
    "run_update": "runs.update.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
