"""Progress callbacks. The library prints nothing unless it is told to be verbose."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

Progress = Callable[[str, float], None]
"""Called with what is being done, and the share of the whole job that is finished."""

Tick = Callable[[float], None]
"""Called with the share of one piece of work that is finished."""


def silent(*_: object) -> None:
    """The callback that shows nothing."""


_of_the_run: ContextVar[Progress] = ContextVar("progress", default=silent)


def report_aside(doing: str, share: float) -> None:
    """For a long pass over the data, deep inside a run, which the run's own plan of its work does not foresee."""
    _of_the_run.get()(doing, share)


@contextmanager
def reporting(label: str, progress: Progress, verbose: bool) -> Iterator[Progress]:
    """As `shown`, around a whole run, which then also gets what is reported aside."""
    with shown(label, progress, verbose) as report:
        token = _of_the_run.set(report)
        try:
            yield report
        finally:
            _of_the_run.reset(token)


@contextmanager
def shown(label: str, progress: Callable[..., None], verbose: bool) -> Iterator[Callable[..., None]]:
    """A `Progress` or `Tick` that, if `verbose`, also draws the kind of bar that ART does."""
    if not verbose:
        yield progress
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=1, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:

        def report(*state: str | float) -> None:
            *doing, share = state
            if doing:
                bar.set_description(str(doing[0]), refresh=False)
            bar.update(float(share) - bar.n)
            progress(*state)

        yield report


class Meter:
    """Joins pieces of work of known relative cost into one job."""

    def __init__(self, progress: Progress, total: float) -> None:
        self._progress = progress
        self._total = total
        self._begun = 0.0

    @classmethod
    def within(cls, tick: Tick, total: float) -> "Meter":
        """The parts of one piece of work."""
        return cls(lambda _, share: tick(share), total)

    def share(self, cost: float) -> Progress:
        """For a piece that names its own steps."""
        start, self._begun = self._begun, self._begun + cost
        return lambda label, share: self._progress(label, min(1.0, (start + share * cost) / self._total))

    def begin(self, label: str, cost: float) -> Tick:
        tick = partial(self.share(cost), label)
        tick(0.0)
        return tick
