"""What a certify run is asked to do."""

from dataclasses import dataclass

from art_cl.data.catalogue import SOURCES
from art_cl.errors import InputError, check_count, check_name, check_number
from art_cl.runs.settings import flag, normalise, setting

MAX_BUDGETS = 100


@dataclass(frozen=True)
class CertifySpec:
    """A setting left at None comes from a preset, or from the data. Values are checked on creation."""

    source: str = setting("digits-parity", f"One of {', '.join(SOURCES)}; or a CSV, .npz or folder.", "NAME|PATH")
    target: str = setting("digits17", "The domain to map into, given like the source; none for no map.", "NAME|PATH")
    budget: tuple[float, ...] = setting((0.01, 0.03, 0.3), "Outside rows, as shares of the clean rows.", "X,Y,...")
    map_share: float = setting(0.5, "Share of the clean rows that fits the map and the region.")
    protocol: str = setting("sound", "sound, or paper: the published map, which reads labels.", "NAME")
    solver: str = setting("fast", "fast, or exact: the cone program in cvxpy.", "NAME")
    norm_cap: float | None = setting(None, "Bound on the head's squared norm, bias included, in every space.")
    percentile: float = setting(70.0, "Percentile of each sphere and slab.")
    map_steps: int | None = setting(None, "Training steps of the map.  [default: 600]")
    label_column: str | None = setting(None, "The label column of a CSV source.  [default: label]", "HEADING")
    columns: tuple[str, ...] = setting((), "The feature columns of a CSV source.  [default: all others]", "A,B,...")
    channels: str | None = setting(None, "first or last, where your arrays' shape does not tell.", "NAME")
    image_size: int | None = setting(None, "Resize image files to this square.  [default: their commonest size]")
    train_rows: int | None = setting(None, "Keep only this many clean rows of the source.")
    test_rows: int | None = setting(None, "Certify at most this many test rows.  [default: 2500; 500 if classes > 2]")
    holdout: bool = setting(False, "Score on a held-out sixth of the training rows, to tune without the test rows.")
    seed: int = setting(0, "Fixes the split of the clean rows, the map and the sample of test rows.")
    device: str = setting("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")

    def __post_init__(self) -> None:
        normalise(self)
        if not 1 <= len(self.budget) <= MAX_BUDGETS:
            raise InputError(f"--budget takes from 1 to {MAX_BUDGETS} shares.")
        for budget in self.budget:
            check_number("Each --budget", budget, zero=True, most=1)
        check_number("--map-share", self.map_share, most=0.99)
        check_number("--percentile", self.percentile, most=100)
        check_name("protocol", self.protocol, ("sound", "paper"))
        check_name("solver", self.solver, ("fast", "exact"))
        check_count("--seed", self.seed, least=0)
        if self.norm_cap is not None:
            check_number("--norm-cap", self.norm_cap)
        if self.channels is not None:
            check_name("--channels", self.channels, ("first", "last"))
        for name in ("map_steps", "image_size", "train_rows", "test_rows"):
            if (count := getattr(self, name)) is not None:
                check_count(flag(name), count)
        if self.protocol == "paper" and self.target == "none":
            raise InputError("--protocol paper is a way of mapping, so it needs a --target.")

    @property
    def data_settings(self) -> tuple[object, ...]:
        """Specs that agree in these run on the same arrays."""
        reading = self.label_column, self.columns, self.channels, self.image_size
        return self.source, self.target, *reading, self.train_rows, self.holdout
