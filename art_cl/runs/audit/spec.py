"""What an audit is asked to do."""

from typing import ClassVar

from art_cl.runs.batch.spec import BatchSpec
from art_cl.runs.specs.base import Share, setting


class AuditSpec(BatchSpec):
    """The settings of `run_audit`, which are the flags of `art-cl audit` under the same names.

    :param settings: by keyword. `old` may be (x, y, x_test, y_test), `new` (x, y), and `model` a trained module.
    :raises InputError: for a value that is missing, of the wrong type or out of range.
    """

    section: ClassVar[str] = "A hostile supplier"

    ratio: Share = setting(0.1, "Share of the batch that a hostile supplier could change.")
    eps: Share = setting(0.1, "Largest change of a feature, on a scale of 0 to 1; or a fraction such as 8/255.")
