"""How the domain map is trained."""

from dataclasses import dataclass

from art_cl.errors import check_count, check_number


@dataclass(frozen=True)
class MapSettings:
    """docs/certificates.md explains these."""

    steps: int = 600
    rows_per_class: int = 64
    lr: float = 1e-3
    dropout: float = 0.3
    classification: float = 10.0
    words: int = 20_000
    sharpness: float = 10.0

    def __post_init__(self) -> None:
        for name in ("steps", "rows_per_class", "words"):
            check_count(name, getattr(self, name))
        for name in ("lr", "classification", "sharpness"):
            check_number(name, getattr(self, name))
        check_number("dropout", self.dropout, zero=True, most=0.99)
