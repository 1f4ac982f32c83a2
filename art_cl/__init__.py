"""Poisoning attacks, defences and certificates for continual learners. Importing this loads neither torch nor ART."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from art_cl.runs.attack import run_attack
    from art_cl.runs.attack_spec import AttackSpec
    from art_cl.runs.audit.run import run_audit
    from art_cl.runs.audit.serving import load_update
    from art_cl.runs.audit.update import run_update
    from art_cl.runs.audit_spec import AuditSpec, UpdateSpec
    from art_cl.runs.certify import run_certify
    from art_cl.runs.certify_spec import CertifySpec
    from art_cl.runs.results import read_result
    from art_cl.runs.seal_spec import SealSpec
    from art_cl.studies.compare import CompareSpec, run_compare
    from art_cl.studies.study import run_study
    from art_cl.studies.study_file import read_study

__all__ = [
    "AttackSpec",
    "AuditSpec",
    "CertifySpec",
    "CompareSpec",
    "SealSpec",
    "UpdateSpec",
    "load_update",
    "read_result",
    "read_study",
    "run_attack",
    "run_audit",
    "run_certify",
    "run_compare",
    "run_study",
    "run_update",
]

_HOMES = {
    "AttackSpec": "runs.attack_spec",
    "AuditSpec": "runs.audit_spec",
    "CertifySpec": "runs.certify_spec",
    "CompareSpec": "studies.compare",
    "SealSpec": "runs.seal_spec",
    "UpdateSpec": "runs.audit_spec",
    "load_update": "runs.audit.serving",
    "read_result": "runs.results",
    "read_study": "studies.study_file",
    "run_attack": "runs.attack",
    "run_audit": "runs.audit.run",
    "run_certify": "runs.certify",
    "run_compare": "studies.compare",
    "run_study": "studies.study",
    "run_update": "runs.audit.update",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
