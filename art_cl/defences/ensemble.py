"""Deep partition aggregation as a defence in a run."""

from art_cl.errors import InputError, check_count
from art_cl.estimators.member import Member
from art_cl.learners import Ridge, RidgeEnsemble
from art_cl.learners.ridge_ensemble import MOST_MEMBERS

_MOST_NETWORKS = 1000


class Partition:
    """Learners that are each trained on their own part of the samples vote."""

    votes = True

    def __init__(self, ensemble_size: int = 5) -> None:
        check_count("ensemble_size", ensemble_size, least=2, most=MOST_MEMBERS)
        self.ensemble_size = ensemble_size

    def as_one_learner(self, member: Member) -> RidgeEnsemble | None:
        """The whole ensemble, where its members are ridge heads on fixed features. Others each need a network."""
        learner = member.learner
        if type(learner) is Ridge and not member.takes_steps:
            return RidgeEnsemble(self.ensemble_size, learner.features, learner.ridge)
        if self.ensemble_size > _MOST_NETWORKS:
            raise InputError(f"More than {_MOST_NETWORKS:,} members need --learner ridge on fixed features.")
        return None
