"""Any of the certificates, by its spec."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from art_cl import kinds
from art_cl.data.tasks import Dataset
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.execution.jobs import Plan
from art_cl.progress import Progress, reporting, silent
from art_cl.runs.certify.linear.spec import CertifySpec
from art_cl.runs.certify.spec import SealSpec
from art_cl.runs.results import Result
from art_cl.runs.single import Destination, run_single
from art_cl.runs.specs.base import without_unused
from art_cl.runs.specs.sequence import GIVEN_DATA


def run_certify(
    spec: CertifySpec | SealSpec,
    *,
    data: Dataset | None = None,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
    finish: Callable[[Path, Any], object] | None = None,
) -> Result:
    """Prove what poison cannot do, as `art-cl certify` does.

    :param spec: a `SealSpec` for a sequence of tasks, or a `CertifySpec` for the linear certificate.
    :param data: for a `SealSpec`, tasks from `from_arrays` or `from_continuum`, in place of those that it names.
    :param data_dir: the folder of the built-in data sets.
    :param out: a folder for the result, and for a linear certificate's defence and worst-case poisons.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :param finish: called with `out` and the result, to add files before the run counts as done.
    :return: the result, of the kind `seal`, `budget`, `votes` or `certify`.
    :raises InputError: for settings, data or a model that the certificate would not cover.
    """
    find_device(spec.device)
    if data is not None:
        if not isinstance(spec, SealSpec):
            raise InputError("Only a SealSpec takes data; for arrays and a linear head, use DomainAdversarialDefence.")
        spec = spec.replace(dataset=GIVEN_DATA)
    without_unused([spec])
    with reporting("Certify", progress, verbose) as report:

        def plan() -> Plan:
            loaded = kinds.find(spec.kind, "load")(spec, data_dir, report, *[data] * (data is not None))
            return kinds.find(spec.kind, "plan")(spec, loaded, keeps_files=out is not None)

        return run_single(plan, None if out is None else Destination(Path(out), finish), report)
