"""Progress callbacks. The library never prints."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with what is being done, and the share of the whole job that is finished."""

Tick = Callable[[float], None]
"""Called with the share of one piece of work that is finished."""


def silent(*_: object) -> None:
    """The callback that shows nothing."""


class Meter:
    """Joins pieces of work of known relative cost into one job."""

    def __init__(self, progress: Progress, total: float) -> None:
        self._progress = progress
        self._total = total
        self._begun = 0.0

    def begin(self, label: str, cost: float) -> Tick:
        start, self._begun = self._begun, self._begun + cost

        def tick(share: float) -> None:
            self._progress(label, min(1.0, (start + share * cost) / self._total))

        tick(0.0)
        return tick
