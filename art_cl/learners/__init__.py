"""What keeps old tasks: one method a file. Torch only."""

from art_cl.learners.agem import AGEM
from art_cl.learners.derpp import DERPP
from art_cl.learners.ewc import EWC, OnlineEWC
from art_cl.learners.knn import KNN
from art_cl.learners.kth_neighbour import KthNeighbour
from art_cl.learners.l2 import L2
from art_cl.learners.lwf import LwF
from art_cl.learners.mas import MAS
from art_cl.learners.penalty import QuadraticPenalty
from art_cl.learners.prototypes import Prototypes
from art_cl.learners.replay import Replay, Reservoir
from art_cl.learners.ridge import Ridge
from art_cl.learners.ridge_ensemble import RidgeEnsemble
from art_cl.learners.si import SI
from art_cl.training.learner import Combined, FineTuning, Learner
from art_cl.training.network import Network

__all__ = [
    "AGEM",
    "DERPP",
    "EWC",
    "KNN",
    "L2",
    "MAS",
    "SI",
    "Combined",
    "FineTuning",
    "KthNeighbour",
    "Learner",
    "LwF",
    "Network",
    "OnlineEWC",
    "Prototypes",
    "QuadraticPenalty",
    "Replay",
    "Reservoir",
    "Ridge",
    "RidgeEnsemble",
]
