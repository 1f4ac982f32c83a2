"""Deep partition aggregation as a defence in a run."""

from art_cl.errors import check_count


class Partition:
    """Learners that are each trained on their own part of the samples vote."""

    votes = True

    def __init__(self, ensemble_size: int = 5) -> None:
        check_count("ensemble_size", ensemble_size, least=2, most=1000)
        self.ensemble_size = ensemble_size
