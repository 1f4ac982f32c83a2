"""How much of users' data is read into memory."""

from art_cl.errors import InputError

MAX_VALUES = 2_000_000_000
MAX_SAMPLES = 20_000_000  # in one part that is read as it is needed
MAX_PIXELS = 4096**2  # of one image, as a model gets it
MAX_TASKS = 1_000
MAX_CLASSES = 10_000
MAX_TABLE_BYTES = 2**29


class Allowance:
    """Counts the numbers of one data set before they are read."""

    def __init__(self) -> None:
        self._left = MAX_VALUES

    def spend(self, values: int, where: str) -> None:
        self._left -= values
        if self._left < 0:
            raise InputError(
                f"With {where} the data pass the limit of {MAX_VALUES:,} numbers; use fewer or smaller samples."
            )
